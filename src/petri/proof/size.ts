import { isEnabled, type Marking, sumArcs, type Transition } from '../net.js'
import type { Work } from './work.js'

/**
 * Whether more than `limit` markings can be reached from this one. It looks for transitions that can all fire several
 * times side by side, each changing a place that no earlier one does. Every choice of how often each of them fires then
 * gives another marking. A guard is tested only in the extreme markings, so the answer is an estimate, and serves only
 * to decide whether counting the markings is worth the time.
 */
export function reachesMoreThan(limit: number, transitions: Transition[], marking: Marking, work: Work): boolean {
  const [lowest, highest] = [[...marking], [...marking]]
  function add(transition: Transition): boolean {
    work.spend(20 * (1 + transition.effect.length))
    if (!isEnabled(transition, lowest) || !isEnabled(transition, highest)) return false
    for (const { place, weight } of sumArcs(transition.effect)) {
      const extreme = weight < 0 ? lowest : highest
      extreme[place] = (extreme[place] ?? 0) + weight
    }
    return true
  }
  const changed = new Set<number>()
  let growing = transitions.filter((transition) => {
    if (transition.effect.every(({ place }) => changed.has(place)) || !add(transition)) return false
    for (const { place } of transition.effect) changed.add(place)
    return true
  })
  let product = 2 ** growing.length
  for (let firings = 1; product <= limit && growing.length > 0 && !work.isSpent; firings++) {
    growing = growing.filter(add)
    product *= ((firings + 2) / (firings + 1)) ** growing.length
  }
  return product > limit
}
