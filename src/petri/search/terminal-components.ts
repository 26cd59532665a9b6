import type { Exploration } from './explore.js'
import type { StateGraph } from './state-graph.js'

const SETTLED = -1
const MAX_ROOT_SHARE_TO_SWEEP = 0.25

/**
 * Yields the states of each terminal strongly connected component: a set of states that all reach one another, and that
 * no step leaves. A yielded array is valid only until the next one is requested. Nothing is yielded if every state
 * leads back to the initial state. After a search that stopped early, only fully expanded components are yielded. The
 * generator returns false if it reached the work limit.
 *
 * No edge is stored, and few edges are followed a second time. A state is settled once it is known to lead to a
 * component that has been yielded, to the initial state, or out of the expanded part. Roots are taken in rising order,
 * so a state whose floor (see `Exploration`) is lower than itself is settled without being examined. From each other
 * root, Tarjan's algorithm runs until it meets a settled state or closes its first component, which is terminal. In
 * both cases, every state that it has visited is then settled.
 */
export function* terminalComponents(
  graph: StateGraph,
  { expanded, floors }: Exploration,
): Generator<Int32Array, boolean> {
  const { budget, enabled } = graph
  /**
   * For each state, its index in `visited` plus one. The rank is 0 for an unvisited state, and `SETTLED` for a settled
   * one.
   */
  const ranks = new Int32Array(expanded)
  const visited = new Int32Array(expanded)
  /**
   * The depth-first stack, as three arrays: the state, the lowest rank that it reaches, and the next transition to try.
   */
  const path = new Int32Array(expanded)
  const lows = new Int32Array(expanded)
  const cursors = new Int32Array(expanded)
  let visitedCount = 0
  const isSpent = (root: number): boolean => !budget.allows(1, 'components', root + visitedCount, expanded)

  /** Pushes a state on the stack. Returns false if one of the state's steps shows that it is settled. */
  function enter(state: number, depth: number, root: number): boolean {
    visited[visitedCount++] = path[depth] = state
    let low = (ranks[state] = visitedCount)
    for (let at = 0, count = graph.listEnabled(state); at < count; at++) {
      const target = graph.follow(enabled[at] ?? 0)
      if (target < 0 || target >= expanded) return false
      const floor = floors[target] ?? 0
      const rank = ranks[target] ?? 0
      if (floor < root || rank === SETTLED || ranks[floor] === SETTLED) return false
      if (rank > 0 && rank < low) low = rank
    }
    lows[depth] = low
    cursors[depth] = 0
    return true
  }

  function nextUnvisited(depth: number): number | undefined {
    const marking = graph.store.load(path[depth] ?? 0)
    for (let transition = cursors[depth] ?? 0; transition < enabled.length; transition++) {
      budget.work++
      if (!graph.isEnabled(transition, marking)) continue
      const target = graph.follow(transition)
      cursors[depth] = transition + 1
      if (ranks[target] === 0) return target
    }
    return undefined
  }

  lowerFloors(graph, floors, expanded)
  for (let root = 1; root < expanded; root++) {
    if (floors[root] !== root || ranks[root] === SETTLED) continue
    visitedCount = 0
    let depth = 0
    if (isSpent(root)) return false
    let open = enter(root, depth, root)
    while (open) {
      if (isSpent(root)) return false
      const next = nextUnvisited(depth)
      const low = lows[depth] ?? 0
      if (next !== undefined) open = enter(next, ++depth, root)
      else if (low === ranks[path[depth] ?? 0]) {
        yield visited.subarray(low - 1, visitedCount)
        open = false
      } else if (low < (lows[--depth] ?? 0)) lows[depth] = low
    }
    for (let at = 0; at < visitedCount; at++) ranks[visited[at] ?? 0] = SETTLED
  }
  return true
}

/**
 * Lowers floors before the depth-first search, which could otherwise wander through most of the graph before it comes
 * back to an early state. If few states are their own floor, one backward sweep over those states finds most ways back
 * directly.
 */
function lowerFloors(graph: StateGraph, floors: Int32Array, expanded: number): void {
  const roots: number[] = []
  for (let state = 0; state < expanded; state++) if (floors[state] === state) roots.push(state)
  if (roots.length > expanded * MAX_ROOT_SHARE_TO_SWEEP) return
  for (const root of roots.reverse()) {
    if (!graph.budget.allows(1, 'components', 0, expanded)) return
    for (let at = 0, count = graph.listEnabled(root); at < count; at++) {
      const target = graph.follow(graph.enabled[at] ?? 0)
      if (target < 0 || target >= expanded) continue
      floors[root] = Math.min(floors[root] ?? 0, floors[floors[target] ?? 0] ?? 0)
    }
  }
}
