// The arithmetic of weighted round-robin, for any line of waiters that is ordered by arrival numbers.
//
// A key with waiters has a turn, which stands in the line like one more arrival. The key's earliest waiter uses the
// turn, and hands it to the key's next waiter. After as many grants as the key's weight, the turn goes to the back of
// the line. There is no virtual clock, so an idle key has no state, and other lines cannot affect this one.

export interface Turn {
  /** The turn's place in the line. It is a number from the same counter as arrivals, so lower numbers go first. */
  position: number
  /** How many grants the key has had at this position. */
  used: number
}

/** Positions from this number on are behind every turn and every arrival. */
const BEHIND_ALL_TURNS = 2 ** 52

/** Returns the position of a waiter that has a key. Without a turn, it stands behind all the waiters that have one. */
export function positionOf(turn: Turn | null, arrival: number): number {
  return turn?.position ?? BEHIND_ALL_TURNS + arrival
}

/** Returns what is left of a turn after one more grant, or undefined if the key must now go to the back of the line. */
export function afterGrant({ position, used }: Turn, weight: number): Turn | undefined {
  return used + 1 < weight ? { position, used: used + 1 } : undefined
}
