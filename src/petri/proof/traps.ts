// A trap is a set of places that always keeps a token once it has one, because every transition that removes tokens from
// the set also leaves one in it. A marking that empties an initially marked trap cannot be reached.
import { MultiMap } from '../../base/multi-map.js'
import type { LinearTransition } from './linear-net.js'
import type { Work } from './work.js'

const WORK_OF_AN_ARC = 10

export class TrapFinder {
  /** For each transition, the places from which it removes tokens, and those that surely have a token after it. */
  private readonly transitions: { drains: number[]; marks: number[] }[]
  private readonly markers = new MultiMap<number, number>()
  private readonly size: number

  /** `floors` has the fewest tokens that each place can ever hold, which is negative for a place that has been shrunk. */
  constructor(
    transitions: LinearTransition[],
    private readonly leastInitial: number[],
    floors: number[],
    private readonly work: Work,
  ) {
    this.transitions = transitions.map(({ atLeast, effect }, transition) => {
      const left = new Map(atLeast.map(({ place, weight }) => [place, weight]))
      for (const { place, weight } of effect) left.set(place, (left.get(place) ?? floors[place] ?? 0) + weight)
      const marks = [...left].flatMap(([place, tokens]) => (tokens > 0 ? place : []))
      for (const place of marks) this.markers.add(place, transition)
      return { drains: effect.flatMap(({ place, weight }) => (weight < 0 ? place : [])), marks }
    })
    this.size = this.transitions.reduce((sum, { drains, marks }) => sum + drains.length + marks.length, floors.length)
  }

  /** Returns an initially marked trap among the places, if there is one. A smaller trap rules out more markings. */
  findAmong(places: number[]): number[] | undefined {
    let trap = this.largestMarkedTrapIn(places)
    for (const place of trap ?? []) {
      if (this.work.isSpent || !trap?.includes(place)) continue
      trap = this.largestMarkedTrapIn(trap.filter((other) => other !== place)) ?? trap
    }
    return trap
  }

  private largestMarkedTrapIn(places: number[]): number[] | undefined {
    this.work.spend(WORK_OF_AN_ARC * this.size)
    const trap = new Set(places)
    const marksLeft = this.transitions.map(({ marks }) => marks.filter((place) => trap.has(place)).length)
    const escapes = marksLeft.flatMap((count, transition) => (count === 0 ? transition : []))
    for (const transition of escapes) {
      for (const place of this.transitions[transition]?.drains ?? []) {
        if (!trap.delete(place)) continue
        for (const marker of this.markers.get(place))
          if ((marksLeft[marker] = (marksLeft[marker] ?? 0) - 1) === 0) escapes.push(marker)
      }
    }
    return [...trap].some((place) => (this.leastInitial[place] ?? 0) > 0) ? [...trap] : undefined
  }
}
