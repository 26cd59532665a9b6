// Defines an action as the scheduler and the checker use it, and combines several actions into one `together` group.
import { type Arc, type Guard, sumArcs, type Transition } from '../petri/net.js'

/**
 * Names something at a place that a waiter depends on: the tokens that it needs, or a count that its conditions read.
 */
export type ConflictKey = `${'tokens' | 'count'} ${number}`

/** Describes what the scheduler can start in one step, which is one action or all the actions of a group. */
export interface CompiledStart {
  name: string
  start: Transition
  /** A start competes with a waiter when the start's `writeSet` shares a key with the waiter's `readSet`. */
  readSet: ConflictKey[]
  writeSet: ConflictKey[]
  /** The actions whose grants are revoked to make room for this start. */
  preempts: string[]
}

/** Tokens that come back to their places by themselves, `ms` milliseconds after they have begun to return. */
export interface Delay {
  arcs: Arc[]
  ms: number
}

/** How tokens come back to a place after a delay. Until then they are in a second place, named `returning.PLACE`. */
export interface Return {
  place: number
  returning: number
  /** Moves one token back. The cluster fires it when the token is due, and the checker at any time. */
  transition: Transition
}

export interface Action extends CompiledStart {
  /** The roles that may ask for the action. This is undefined if anyone may ask. */
  roles: string[] | undefined
  priority: number
  instant: boolean
  roundRobin: boolean
  onAbort: 'rollback' | 'finish' | 'park'
  maxHoldMs: number | undefined
  finish: Transition
  rollback: Transition
  /** The tokens that `start` moves to their returning places. */
  spend: Delay | undefined
  /** The held tokens, which `finish` and `rollback` move to their returning places. */
  cooldown: Delay | undefined
  /** `taken` has the tokens that the action takes, holds or spends. `needed` has those that must be there in addition. */
  taken: Arc[]
  needed: Arc[]
  /** An action that belongs to a group never starts by itself. */
  group: TogetherGroup | undefined
}

export interface TogetherGroup extends CompiledStart {
  members: { action: Action; count: number }[]
}

export const sizeOf = ({ members }: TogetherGroup): number => members.reduce((sum, { count }) => sum + count, 0)

const times = (arcs: Arc[], count: number): Arc[] =>
  arcs.map(({ place, weight }) => ({ place, weight: weight * count }))

/**
 * Builds the start of all members in one step. Their tokens add up, and their conditions see the marking before the
 * step.
 */
export function together(members: TogetherGroup['members']): TogetherGroup {
  const actions = members.map(({ action }) => action)
  const union = <T>(listOf: (action: Action) => T[]): T[] => [...new Set(actions.flatMap(listOf))]
  // An action does not remove the tokens that it needs, so the members can share them.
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
