/** Tokens by place index. */
export type Marking = number[]

export interface Arc {
  place: number
  weight: number
}

export interface Guard {
  text: string
  /** The places whose tokens it reads. */
  reads: number[]
  holds(marking: Marking): boolean
}

export interface Transition {
  /** Each place must hold at least the weight. */
  atLeast: Arc[]
  /** Each place must hold less than the weight. */
  below: Arc[]
  guard?: Guard
  /** Signed changes. */
  effect: Arc[]
}

export interface Net {
  places: string[]
  initial: Marking
}

export type Obstacle = { kind: 'short' | 'inhibited'; arc: Arc } | { kind: 'guard'; guard: Guard }

export function tokensIn(marking: Marking, place: number): number {
  return marking[place] ?? 0
}

/** The firing rule: a transition is enabled when nothing stands in its way. */
export function obstacleTo({ atLeast, below, guard }: Transition, marking: Marking): Obstacle | undefined {
  for (const arc of atLeast) if (tokensIn(marking, arc.place) < arc.weight) return { kind: 'short', arc }
  for (const arc of below) if (tokensIn(marking, arc.place) >= arc.weight) return { kind: 'inhibited', arc }
  return guard && !guard.holds(marking) ? { kind: 'guard', guard } : undefined
}

export function isEnabled(transition: Transition, marking: Marking): boolean {
  return obstacleTo(transition, marking) === undefined
}

/** Changes the marking in place. */
export function fire({ effect }: Transition, marking: Marking, times = 1): void {
  for (const { place, weight } of effect) marking[place] = tokensIn(marking, place) + weight * times
}

/** One arc for each place, without those that cancel out. */
export function sumArcs(...lists: Arc[][]): Arc[] {
  const totals = new Map<number, number>()
  for (const { place, weight } of lists.flat()) totals.set(place, (totals.get(place) ?? 0) + weight)
  return [...totals].filter(([, weight]) => weight !== 0).map(([place, weight]) => ({ place, weight }))
}

export function negate(arcs: Arc[]): Arc[] {
  return arcs.map(({ place, weight }) => ({ place, weight: -weight }))
}
