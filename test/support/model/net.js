// A session as the model keeps it: its protocol as written, and counts under the names that a guard would use.

export function weightsOf(...arcLists) {
  const weights = {}
  for (const arcs of arcLists) {
    const entries = typeof arcs === 'string' ? [[arcs, 1]] : Object.entries(arcs ?? {})
    for (const [place, weight] of entries) weights[`tokens.${place}`] = (weights[`tokens.${place}`] ?? 0) + weight
  }
  return weights
}

const takenBy = ({ take, hold, spend }) => weightsOf(take, hold, spend)
const givenBy = ({ give, hold, cooldown }) => weightsOf(give, cooldown ? {} : hold)
const MOVED = {
  start: takenBy,
  finish: givenBy,
  rollback: ({ take, hold, cooldown }) => weightsOf(take, cooldown ? {} : hold),
  cooled: ({ give, hold }) => weightsOf(give, hold),
}

export const delaysTokens = ({ protocol }) => Object.values(protocol.actions).some((one) => one.spend ?? one.cooldown)

export function newSession(protocol, params = protocol.params) {
  const counts = {}
  for (const [place, tokens] of Object.entries(protocol.places ?? {}))
    counts[`tokens.${place}`] = params?.[tokens] ?? tokens
  for (const action of Object.keys(protocol.actions)) counts[`running.${action}`] = 0
  for (const role of Object.keys(protocol.roles ?? {})) counts[`count.${role}`] = 0
  const started = Object.values(protocol.roles ?? {}).every(({ min }) => !min)
  return { protocol, params, counts, started, rounds: {}, returns: [] }
}

/** `phase` is start, finish, rollback, or cooled, which is a finish whose cooldown has passed. */
export function move(counts, { name, rules, count }, phase) {
  const sign = phase === 'start' ? -1 : 1
  const tokens = MOVED[phase](rules)
  for (const [place, weight] of Object.entries(tokens)) counts[place] += sign * weight * count
  counts[`running.${name}`] -= sign * count
}

/** Guards here are one comparison, such as `running.read == 0`. */
function guardHolds(when, counts) {
  const [counter, operator, number] = when.split(' ')
  const difference = counts[counter] - Number(number)
  return { '<': difference < 0, '==': difference === 0, '>=': difference >= 0 }[operator]
}

/** Whether parts can start in one step: their tokens add up, and their conditions see the counts before it. */
export function canStartTogether(parts, counts) {
  const left = { ...counts }
  for (const part of parts) move(left, part, 'start')
  return parts.every(
    ({ rules }) =>
      Object.keys(takenBy(rules)).every((place) => left[place] >= 0) &&
      Object.entries(weightsOf(rules.need)).every(([place, weight]) => left[place] >= weight) &&
      Object.entries(weightsOf(rules.unless)).every(([place, weight]) => counts[place] < weight) &&
      (!rules.when || guardHolds(rules.when, counts)),
  )
}

/** The parts of one request start one after the other, so that they reach no state that single requests could not. */
export function canStartInTurn(parts, counts) {
  const left = { ...counts }
  return parts.every((part) => {
    const can = canStartTogether([part], left)
    move(left, part, 'start')
    if (part.rules.instant) move(left, part, 'finish')
    return can
  })
}

/** Lists what a part depends on: `has X` for the tokens of a place, and `reads X` for a count in a condition. */
export function needsOf({ rules: { take, hold, spend, need, unless, when } }) {
  const reads = [...Object.keys(weightsOf(unless)), ...(when ? [when.split(' ')[0]] : [])]
  return [
    ...Object.keys(weightsOf(take, hold, spend, need)).map((place) => `has ${place}`),
    ...reads.map((one) => `reads ${one}`),
  ]
}

/** Lists the needs that stop the parts from starting in one step. One false guard counts against all their guards. */
export function lackedTogether(parts, counts) {
  const left = { ...counts }
  for (const part of parts) move(left, part, 'start')
  const guardsHold = parts.every(({ rules }) => !rules.when || guardHolds(rules.when, counts))
  const isLacked = ({ need, unless, when }, [kind, counter]) =>
    kind === 'has'
      ? left[counter] < (weightsOf(need)[counter] ?? 0)
      : counts[counter] >= (weightsOf(unless)[counter] ?? Infinity) || (!guardsHold && when?.split(' ')[0] === counter)
  return parts.flatMap((part) => needsOf(part).filter((need) => isLacked(part.rules, need.split(' '))))
}

export function lackedInTurn(parts, counts) {
  const left = { ...counts }
  return parts.flatMap((part) => {
    const lacked = lackedTogether([part], left)
    move(left, part, 'start')
    if (part.rules.instant) move(left, part, 'finish')
    return lacked
  })
}

/** Whether `later` takes the tokens that one of the needs is for, or changes a count that one of them reads. */
export function competes(later, needs) {
  const [taken, given] = [takenBy(later.rules), givenBy(later.rules)]
  const changes = (counter) =>
    later.rules.instant
      ? taken[counter] !== given[counter]
      : counter in taken || counter in given || counter === `running.${later.name}`
  return needs
    .map((need) => need.split(' '))
    .some(([kind, counter]) => (kind === 'has' ? counter in taken : changes(counter)))
}
