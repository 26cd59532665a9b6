// Finds cycles in a directed graph.
export interface Vertex<V> {
  readonly next: readonly V[]
}

/**
 * Returns the strongly connected components that can be reached from `roots`, by Tarjan's algorithm. The function keeps
 * its own stack instead of recursing, since a path can be as long as the graph.
 */
export function componentsFrom<V extends Vertex<V>>(roots: Iterable<V>): V[][] {
  const components: V[][] = []
  /** This maps each visited vertex to its index in `open`, or to Infinity once the vertex is in a component. */
  const places = new Map<V, number>()
  const open: V[] = []
  const path: { vertex: V; place: number; low: number; edge: number }[] = []
  const enter = (vertex: V): void => {
    const place = open.push(vertex) - 1
    places.set(vertex, place)
    path.push({ vertex, place, low: place, edge: 0 })
  }
  for (const root of roots) {
    if (!places.has(root)) enter(root)
    for (let top; (top = path.at(-1));) {
      const target = top.vertex.next[top.edge++]
      if (target) {
        const place = places.get(target)
        if (place === undefined) enter(target)
        else top.low = Math.min(top.low, place)
        continue
      }
      path.pop()
      const parent = path.at(-1)
      if (parent) parent.low = Math.min(parent.low, top.low)
      if (top.low < top.place) continue
      const component = open.splice(top.place)
      for (const vertex of component) places.set(vertex, Infinity)
      components.push(component)
    }
  }
  return components
}

/**
 * Returns a shortest cycle through `start` among `members`, beginning with `start`, or an empty list if there is none.
 */
export function cycleThrough<V extends Vertex<V>>(start: V, members: ReadonlySet<V>): V[] {
  const cameFrom = new Map<V, V | undefined>([[start, undefined]])
  // A Map's iterator visits what is added meanwhile, which makes this a breadth-first search.
  for (const vertex of cameFrom.keys()) {
    for (const target of vertex.next) {
      if (target === start) {
        const cycle: V[] = []
        for (let step: V | undefined = vertex; step; step = cameFrom.get(step)) cycle.push(step)
        return cycle.reverse()
      }
      if (members.has(target) && !cameFrom.has(target)) cameFrom.set(target, vertex)
    }
  }
  return []
}
