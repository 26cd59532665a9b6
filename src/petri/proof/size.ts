import { isEnabled, type Marking, sumArcs, type Transition } from '../net.js'
import type { Work } from './work.js'

const WORK_OF_A_TRANSITION = 80

/**
 * Whether more than `limit` markings can be reached from this one. It looks for transitions that can all fire several
 * times side by side, each changing a place that no earlier one does. Every choice of how often each of them fires then
 * gives another marking. A guard is tested only in the extreme markings, so the answer is an estimate, and serves only
 * to decide whether counting the markings is worth the time.
 */
export function reachesMoreThan(limit: number, transitions: Transition[], marking: Marking, work: Work): boolean {
  const [lowest, highest] = [[...marking], [...marking]]
  function add(transition: Transition): boolean {
    work.spend(WORK_OF_A_TRANSITION)
    if (!isEnabled(transition, lowest) || !isEnabled(transition, highest)) return false
    for (const { place, weight } of sumArcs(transition.effect)) {
      const extreme = weight < 0 ? lowest : highest
      extreme[place] = (extreme[place] ?? 0) + weight
    }
    return true
  }
  // Taking the transition that changes the fewest new places first leaves the most places for the others.
  const changed = new Set<number>()
  const newPlacesOf = ({ effect }: Transition): number => effect.filter(({ place }) => !changed.has(place)).length
  let candidates = transitions.filter((transition) => newPlacesOf(transition) > 0 && isEnabled(transition, marking))
  let growing: Transition[] = []
  while (candidates.length > 0 && 2 ** growing.length <= limit && !work.isSpent) {
    work.spend(WORK_OF_A_TRANSITION * candidates.length)
    const next = candidates.reduce((best, other) => (newPlacesOf(other) < newPlacesOf(best) ? other : best))
    if (add(next)) {
      growing.push(next)
      for (const { place } of next.effect) changed.add(place)
    }
    candidates = candidates.filter((other) => other !== next && newPlacesOf(other) > 0)
  }
  let product = 2 ** growing.length
  for (let firings = 1; product <= limit && growing.length > 0 && !work.isSpent; firings++) {
    growing = growing.filter(add)
    product *= ((firings + 2) / (firings + 1)) ** growing.length
  }
  return product > limit
}
