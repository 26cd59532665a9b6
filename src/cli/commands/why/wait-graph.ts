// The graph of who waits for whom. Edges lead from a wait to each of its blockers, and from a holder to the waits of
// its client.
import { LIMITS } from '../../../api/limits.js'
import type { WaitView } from '../../../api/views/sessions.js'
import { getOrAdd } from '../../../base/collections.js'
import { componentsFrom, cycleThrough } from './strongly-connected.js'

export type Blocker = WaitView['blockers'][number]

/**
 * A reason why a cycle need not be a deadlock:
 * - `others`: a waiter in the cycle also has blockers outside it, and the end of one of those may be enough.
 * - `queue`: a waiter is held back only by the order of the queue, which lets it pass in the end.
 * - `tasks`: a client in the cycle may hold in one task and wait in another.
 */
export type Doubt = 'others' | 'queue' | 'tasks'

export interface Cycle {
  /** In each step a wait is held up by a blocker, whose own wait is the next step. The last step leads to the first. */
  steps: { wait: WaitView; blocker: Blocker }[]
  /** The number of waits that all wait for each other. `steps` is a shortest cycle through one of them. */
  size: number
  doubts: Doubt[]
}

/**
 * A node is a wait, a blocker, or a set of waits of one client. Without the last kind, a client would need an edge from
 * each of its grants to each of its waits.
 */
interface Node {
  wait?: WaitView
  blocker?: Blocker
  next: Node[]
}

/** Building the graph and tracing it both take time that is linear in the number of waits and blockers. */
export class WaitGraph {
  private readonly nodes = new Map<string, Node>()
  private readonly actors = new Map<string, Node>()

  constructor(readonly waits: WaitView[]) {
    for (const wait of waits) {
      const node = { wait, next: [] }
      this.nodes.set(wait.id, node)
      const names = new Set(wait.asks.flatMap(({ participant }) => participant ?? []))
      const actors = names.size > 0 ? [...names] : [null]
      for (const key of [clientKey(wait.lease), ...actors.map((name) => actorKey(wait.lease, name))]) {
        getOrAdd(this.actors, key, (): Node => ({ next: [] })).next.push(node)
      }
    }
    // The waits of a long queue share their blockers' objects, and so they share those blockers' nodes too.
    const ofBlocker = new Map<Blocker, Node>()
    const nodeOf = (blocker: Blocker): Node =>
      getOrAdd(ofBlocker, blocker, () => ({ blocker, next: this.behind(blocker) }))
    for (const node of this.nodes.values()) node.next = node.wait?.blockers.map(nodeOf) ?? []
  }

  /** Returns the first `max` waits that may keep this blocker from ending, and how many there are in all. */
  waitsBehind(blocker: Blocker, max: number): { waits: WaitView[]; total: number } {
    const lists = this.behind(blocker).map((node) => (node.wait ? [node] : node.next))
    const first = lists.flatMap((list) => list.slice(0, max)).slice(0, max)
    return { waits: first.flatMap(({ wait }) => wait ?? []), total: lists.reduce((sum, list) => sum + list.length, 0) }
  }

  /** Returns the waits that `roots` lead to, in the cluster's order, and their cycles, the likeliest deadlock first. */
  trace(roots: WaitView[]): { waits: WaitView[]; cycles: Cycle[] } {
    const components = componentsFrom(roots.flatMap(({ id }) => this.nodes.get(id) ?? []))
    const reached = new Set(components.flat().map(({ wait }) => wait))
    const cycles = components.filter((component) => component.length > 1).flatMap(cycleOf)
    return {
      waits: this.waits.filter((wait) => reached.has(wait)),
      cycles: cycles.sort((a, b) => a.doubts.length - b.doubts.length),
    }
  }

  /**
   * Returns the nodes that a blocker leads to. Participants of one client that have different names count as
   * independent.
   */
  private behind({ id, fence, lease, participant }: Blocker): Node[] {
    if (fence === null) return [this.nodes.get(id) ?? []].flat()
    if (lease === null) return []
    const keys = participant === null ? [clientKey(lease)] : [actorKey(lease, participant), actorKey(lease, null)]
    return keys.flatMap((key) => this.actors.get(key) ?? [])
  }
}

const clientKey = (lease: number): string => String(lease)
const actorKey = (lease: number, participant: string | null): string => JSON.stringify([lease, participant])

function cycleOf(component: Node[]): Cycle[] {
  const members = new Set(component)
  const waiting = component.filter(({ wait }) => wait)
  const round = waiting[0] ? cycleThrough(waiting[0], members) : []
  const steps = round.flatMap(({ wait }, at) => {
    const blocker = round[at + 1]?.blocker
    return wait && blocker ? { wait, blocker } : []
  })
  const holds: Record<Doubt, boolean> = {
    // A list of blockers that has reached its limit may have left some out.
    others: waiting.some(({ next }) => next.length >= LIMITS.blockers || next.some((one) => !members.has(one))),
    queue: component.some(({ blocker }) => blocker?.fence === null),
    tasks: steps.length === 1 || component.some(hasSeveralWaits),
  }
  return [{ steps, size: waiting.length, doubts: (Object.keys(holds) as Doubt[]).filter((doubt) => holds[doubt]) }]
}

function hasSeveralWaits({ wait, next }: Node): boolean {
  return !wait && next.length > 1
}
