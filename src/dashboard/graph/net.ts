import type { Protocol, SessionCounts, SessionView } from 'petrel'
import { describePeriod, toPeriodMs } from '../../base/duration.js'
import { counted } from '../format.js'
import type { Figure, Link } from './graph.js'

const MAX_DOTS = 5

type Action = NonNullable<Protocol['actions']>[string]

const namesIn = (given: string | string[] | undefined): string[] => [given ?? []].flat()

function weightsOf(arcs: Action['take']): Map<string, number> {
  if (typeof arcs === 'object' && !Array.isArray(arcs)) return new Map(Object.entries(arcs))
  const weights = new Map<string, number>()
  for (const place of namesIn(arcs)) weights.set(place, (weights.get(place) ?? 0) + 1)
  return weights
}

/** Returns the end of an arc's label, which says when the arc's tokens come back if they do so after a delay. */
function delayOf({ per, cooldown }: Action, key: keyof Action, { params = {} }: Protocol): string {
  const written = key === 'spend' ? per : key === 'hold' ? cooldown : undefined
  if (written === undefined) return ''
  const ms = toPeriodMs(Object.hasOwn(params, written) ? params[written] : written)
  return `${key === 'spend' ? ' per' : ', cooldown'} ${ms === undefined ? written : describePeriod(ms)}`
}

/** Returns the graph of a session: its places with their tokens, and its actions with their current states. */
export function netOf(
  { definition, marking, counts }: SessionView & { counts: SessionCounts },
  enabled: Set<string>,
): { figures: Figure[]; links: Link[] } {
  const [places, actions] = [Object.keys(marking), Object.entries(definition.actions ?? {})]
  const indexOf = (action: string): number => places.length + actions.findIndex(([name]) => name === action)
  const held = new Map(Object.entries(counts.actions))
  const figures = [
    ...Object.entries(marking).map(([name, tokens]): Figure => {
      const state = tokens > 0 && tokens <= MAX_DOTS ? '●'.repeat(tokens) : counted(tokens)
      return { name, state, tone: tokens > 0 ? 'waiting' : 'plain', round: true }
    }),
    ...actions.map(([name]): Figure => {
      const { parked = 0, running = 0 } = held.get(name) ?? {}
      if (parked > 0) return { name, state: `${counted(parked)} parked`, tone: 'bad' }
      if (running > 0) return { name, state: `${counted(running)} running`, tone: 'busy' }
      return enabled.has(name) ? { name, state: 'enabled', tone: 'good' } : { name, state: '', tone: 'plain' }
    }),
  ]
  const links = actions.flatMap(([, action], at): Link[] => {
    const step = places.length + at
    const arcs = (['take', 'give', 'hold', 'spend', 'need', 'unless'] as const).flatMap((key) =>
      [...weightsOf(action[key])].map(([name, weight]): Link => {
        const place = places.indexOf(name)
        // Spent tokens come back to their place as held ones do, so both are drawn with two arrowheads.
        const kind = key === 'take' || key === 'give' ? 'flow' : key === 'spend' ? 'hold' : key
        const label =
          `${kind === 'flow' ? '' : key} ${weight === 1 ? '' : weight}`.trim() + delayOf(action, key, definition)
        return key === 'give' ? { from: step, to: place, kind, label } : { from: place, to: step, kind, label }
      }),
    )
    const preempted = namesIn(action.preempts).map(indexOf)
    return [...arcs, ...preempted.map((to): Link => ({ from: step, to, kind: 'other', label: 'preempts' }))]
  })
  return { figures, links }
}
