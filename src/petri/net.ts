// This file defines Petri nets and their firing rule, which the cluster and the checker share.

/** The state of a net: the number of tokens in each place, by the place's index. */
export type Marking = number[]

export interface Arc {
  place: number
  weight: number
}

/** A condition on the marking that must hold for a transition to be enabled. */
export interface Guard {
  text: string
  /** The places whose tokens the guard reads. */
  reads: number[]
  holds(marking: Marking): boolean
}

export interface Transition {
  /** The transition needs at least the arc's weight in tokens in each of these places. */
  atLeast: Arc[]
  /** The inhibitor arcs: the transition needs fewer tokens than the arc's weight in each of these places. */
  below: Arc[]
  guard?: Guard
  /** The change that firing makes to each place. A negative weight removes tokens. */
  effect: Arc[]
}

export interface Net {
  places: string[]
  initial: Marking
}

/** The reason why a transition is not enabled: a place has too few tokens or too many, or the guard is false. */
export type Obstacle = { kind: 'short' | 'inhibited'; arc: Arc } | { kind: 'guard'; guard: Guard }

export function tokensIn(marking: Marking, place: number): number {
  return marking[place] ?? 0
}

/**
 * The firing rule. Returns the first condition of the transition that fails, or undefined if the transition is enabled.
 */
export function obstacleTo({ atLeast, below, guard }: Transition, marking: Marking): Obstacle | undefined {
  for (const arc of atLeast) if (tokensIn(marking, arc.place) < arc.weight) return { kind: 'short', arc }
  for (const arc of below) if (tokensIn(marking, arc.place) >= arc.weight) return { kind: 'inhibited', arc }
  return guard && !guard.holds(marking) ? { kind: 'guard', guard } : undefined
}

export function isEnabled(transition: Transition, marking: Marking): boolean {
  return obstacleTo(transition, marking) === undefined
}

/**
 * Applies the transition's effect to the marking in place. The caller is responsible for checking that it is enabled.
 */
export function fire({ effect }: Transition, marking: Marking, times = 1): void {
  for (const { place, weight } of effect) marking[place] = tokensIn(marking, place) + weight * times
}

/** Adds up lists of arcs into one arc for each place, and leaves out the places whose weights cancel out. */
export function sumArcs(...lists: Arc[][]): Arc[] {
  const totals = new Map<number, number>()
  for (const { place, weight } of lists.flat()) totals.set(place, (totals.get(place) ?? 0) + weight)
  return [...totals].filter(([, weight]) => weight !== 0).map(([place, weight]) => ({ place, weight }))
}

export function negate(arcs: Arc[]): Arc[] {
  return arcs.map(({ place, weight }) => ({ place, weight: -weight }))
}
