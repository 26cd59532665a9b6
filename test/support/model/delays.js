// The model's delayed tokens. Each session has one plain list of them, `returns`, whose items are never merged.
import { weightsOf } from './net.js'

const paramOr = ({ params }, value) => params?.[value] ?? value

/** Each return is rounded up to a hundredth of its delay. */
function dueOf(now, delay, slice = Math.max(1, Math.floor(delay / 100))) {
  return Math.ceil((now + delay) / slice) * slice
}

function add(session, weights, count, due) {
  const items = Object.entries(weights).map(([place, weight]) => ({ place, tokens: weight * count, due }))
  session.returns.push(...items)
  return items
}

/** Notes the tokens that a part has just spent, or has let cool down. `move` has already taken them from the counts. */
export function delay(part, phase, now) {
  const { session, rules, count } = part
  if (phase === 'start' && rules.spend)
    part.spent = add(session, weightsOf(rules.spend), count, dueOf(now, paramOr(session, rules.per)))
  if (phase !== 'start' && rules.cooldown)
    part.cooling = add(session, weightsOf(rules.hold), count, dueOf(now, rules.cooldown))
}

function giveBack(session, item, tokens = item.tokens) {
  session.counts[item.place] += tokens
  item.tokens -= tokens
  session.returns = session.returns.filter((one) => one.tokens > 0)
}

export function returnDue(session, now) {
  for (const item of session.returns) if (item.due <= now) giveBack(session, item)
}

/** Gives back at once whatever a part that was never seen has delayed. */
export function returnUnused({ session, spent = [], cooling = [] }) {
  for (const item of [...spent, ...cooling]) giveBack(session, item)
}

/** A period here is a multiple of 100 ms. The slices of a debt double in length as its delay doubles. */
export function charge({ session, count, spent: [item] }, cost, now) {
  if (cost <= count) return giveBack(session, item, Math.min(item.tokens, count - cost))
  const { limit, per } = session.params
  const overdraft = Math.max(0, -(session.counts['tokens.available'] -= cost - count))
  const ms = per + Math.ceil((per * overdraft) / limit)
  const slice = (per / 100) * 2 ** Math.floor(Math.log2(ms / per))
  add(session, { 'tokens.available': 1 }, cost - count, dueOf(now, ms, slice))
}

export function pause(session, until) {
  const item = session.returns.find(({ place }) => place === 'tokens.open')
  if (item) item.due = Math.max(item.due, until)
  else add(session, { 'tokens.open': session.counts['tokens.open']-- }, 1, until)
}

/** Gives a rate the params of a request. They are new only if a pause has created the session. */
export function stateRate(session, params) {
  session.counts['tokens.available'] += params.limit - session.params.limit
  session.params = params
  session.protocol = { ...session.protocol, patience: 10_000 + 2 * params.per }
}
