// Tells a deadlock from a pause. A session is paused if it has stopped only because an operator has set a limit to
// zero or below its use, or has turned a switch, so that it goes on when the operator takes that back.
import { PetrelError } from '../../../api/errors.js'
import { type Guard, isEnabled, type Marking, tokensIn } from '../../../petri/net.js'
import { writtenCountsOf } from '../../compile.js'
import { protocolModel } from '../protocol-model.js'
import { type CompiledSession, withRules } from './live-session.js'

/**
 * Returns the session with each such param at the value that it had before the change, or else at its value in the
 * protocol. Returns undefined if there is no such param.
 */
export function resumed(session: CompiledSession, before: CompiledSession): CompiledSession | undefined {
  const { protocol, overrides, marking, compiled } = session
  const overdrawn = writtenCountsOf(protocol).flatMap(({ count }, place) => (tokensIn(marking, place) < 0 ? count : []))
  const raised = Object.entries(compiled.definition.params ?? {}).flatMap(([name, value]) => {
    const others = [before.compiled.definition.params?.[name], protocol.params?.[name]]
    const other =
      typeof value !== 'number'
        ? others.find((one) => typeof one === typeof value && one !== value)
        : value === 0 || overdrawn.includes(name)
          ? [...others, 1].find((one) => typeof one === 'number' && one > value)
          : undefined
    return other === undefined ? [] : [[name, other] as const]
  })
  if (raised.length === 0) return undefined
  try {
    return withRules(session, protocol, { ...overrides, ...Object.fromEntries(raised) })
  } catch (error) {
    // An edited protocol may not accept the value that a param had before.
    if (error instanceof PetrelError) return undefined
    throw error
  }
}

/** Returns the condition under which it is proper for the session to stop: it is in a final state, or it is paused. */
export function properStop(session: CompiledSession, before: CompiledSession): Guard | undefined {
  const { compiled, marking } = session
  const { final, net, declaredPlaces } = compiled
  const raised = (resumed(session, before) ?? session).compiled
  const added = net.initial.map((tokens, place) => tokensIn(raised.net.initial, place) - tokens)
  // An edit can also lower a count that is written as a number.
  for (const [name, place] of declaredPlaces) {
    const old = tokensIn(before.compiled.net.initial, before.compiled.declaredPlaces.get(name) ?? -1)
    const limit = tokensIn(net.initial, place)
    if (limit === 0 || tokensIn(marking, place) < 0) added[place] = Math.max(tokensIn(added, place), old - limit)
  }
  const overdrawn = [...declaredPlaces.values()].filter((place) => tokensIn(marking, place) < 0)
  if (raised === compiled && overdrawn.length === 0 && added.every((tokens) => tokens === 0)) return final
  const { net: raisedNet, steps } = protocolModel(raised, 'assumed')
  const starts = raisedNet.transitions.filter((_, at) => steps[at]?.event === 'start' || steps[at]?.event === 'fire')
  const reads = starts.flatMap(({ atLeast, below, guard }) => [
    ...[...atLeast, ...below].map(({ place }) => place),
    ...(guard?.reads ?? []),
  ])
  const isPaused = (stuck: Marking): boolean => {
    const refilled = stuck.map((tokens, place) => tokens + tokensIn(added, place))
    const canGoOn = starts.some((start) => start.effect.length > 0 && isEnabled(start, refilled))
    return canGoOn || overdrawn.some((place) => tokensIn(stuck, place) < 0)
  }
  return {
    // The prover reads the text. It therefore knows nothing of pauses, which only makes it prove less.
    text: final?.text ?? 'false',
    reads: [...reads, ...overdrawn, ...(final?.reads ?? [])],
    holds: (stuck) => final?.holds(stuck) === true || isPaused(stuck),
  }
}
