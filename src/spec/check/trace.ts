import { assert, assertDefined } from '../../base/assert.js'
import { fire, isEnabled, type Marking, tokensIn } from '../../petri/net.js'
import type { Model } from './model.js'
import type { TraceStep } from './report.js'

/**
 * Replays transitions by the cluster's own firing rule, and returns the steps with the marking that they lead to. Every
 * trace of a report comes from here, so a fault in a search or a proof cannot show steps that a cluster would refuse.
 * The middle of a trace of more than `maxSteps` is left out.
 */
export function replay(
  { net, steps }: Model,
  path: number[],
  maxSteps: number,
  start: Marking = net.initial,
): { trace: TraceStep[]; marking: Marking } {
  const marking = [...start]
  const trace: TraceStep[] = []
  const shown = path.length <= maxSteps ? path.length : maxSteps >> 1
  path.forEach((index, at) => {
    const transition = assertDefined(net.transitions[index], 'the transition')
    assert(isEnabled(transition, marking), 'each step of a trace is enabled')
    const before = transition.effect.map(({ place }) => ({ place, from: tokensIn(marking, place) }))
    fire(transition, marking)
    for (const { place } of before)
      marking[place] = Math.min(tokensIn(marking, place), net.ceilings?.get(place) ?? Infinity)
    if (at === shown) trace.push({ event: 'omitted', steps: path.length - 2 * shown })
    if (at >= shown && at < path.length - shown) return
    const { event, name } = assertDefined(steps[index], 'the step')
    const changes = before.map(({ place, from }): [string, [number, number]] => [
      net.places[place] ?? '',
      [from, tokensIn(marking, place)],
    ])
    trace.push({ event, name, changes: Object.fromEntries(changes) })
  })
  return { trace, marking }
}
