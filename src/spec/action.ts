import { type Arc, type Guard, sumArcs, type Transition } from '../petri/net.js'

/** What a waiter can lose at a place: the tokens that it needs, or a count that its conditions read. */
export type ConflictKey = `${'tokens' | 'count'} ${number}`

/** What one step can start: an action, or several at once. */
export interface CompiledStart {
  name: string
  start: Transition
  /** A move competes with a waiter when it threatens a stake that the waiter claims. */
  readSet: ConflictKey[]
  writeSet: ConflictKey[]
  /** The actions whose grants are revoked for it. */
  preempts: string[]
}

export interface Action extends CompiledStart {
  /** Undefined when anyone may ask. */
  roles: string[] | undefined
  priority: number
  instant: boolean
  roundRobin: boolean
  onAbort: 'rollback' | 'finish' | 'park'
  maxHoldMs: number | undefined
  finish: Transition
  rollback: Transition
  /** What it takes or holds, and what must be there beside that. */
  taken: Arc[]
  needed: Arc[]
  /** If it has one, it never starts by itself. */
  group: TogetherGroup | undefined
}

export interface TogetherGroup extends CompiledStart {
  members: { action: Action; count: number }[]
}

export const sizeOf = ({ members }: TogetherGroup): number => members.reduce((sum, { count }) => sum + count, 0)

const times = (arcs: Arc[], count: number): Arc[] =>
  arcs.map(({ place, weight }) => ({ place, weight: weight * count }))

/** Starts all of them in one step. Their tokens add up, and their conditions see the marking before the step. */
export function together(members: TogetherGroup['members']): TogetherGroup {
  const actions = members.map(({ action }) => action)
  const union = <T>(listOf: (action: Action) => T[]): T[] => [...new Set(actions.flatMap(listOf))]
  // Needed tokens stay, so members share them.
  const needed = new Map<number, Arc>()
  for (const arc of actions.flatMap((action) => action.needed)) {
    if (arc.weight > (needed.get(arc.place)?.weight ?? 0)) needed.set(arc.place, arc)
  }
  const start: Transition = {
    atLeast: sumArcs([...needed.values()], ...members.map(({ action, count }) => times(action.taken, count))),
    below: actions.flatMap((action) => action.start.below),
    guard: allOf(actions.flatMap((action) => action.start.guard ?? [])),
    effect: sumArcs(...members.map(({ action, count }) => times(action.start.effect, count))),
  }
  return {
    name: members.map(({ action, count }) => (count === 1 ? action.name : `${count} × ${action.name}`)).join(' + '),
    members,
    start,
    readSet: union((action) => action.readSet),
    writeSet: union((action) => action.writeSet),
    preempts: union((action) => action.preempts),
  }
}

function allOf(guards: Guard[]): Guard | undefined {
  if (guards.length <= 1) return guards[0]
  return {
    text: guards.map(({ text }) => `(${text})`).join(' && '),
    reads: guards.flatMap(({ reads }) => reads),
    holds: (marking) => guards.every((guard) => guard.holds(marking)),
  }
}
