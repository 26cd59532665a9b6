// Who waits for whom. An edge leads from a wait to each blocker, and from a holder to the waits of its client.
import { LIMITS } from '../../../api/limits.js'
import type { WaitView } from '../../../api/views.js'
import { getOrAdd } from '../../../base/collections.js'
import { componentsFrom, cycleThrough } from './strongly-connected.js'

export type Blocker = WaitView['blockers'][number]

/**
 * Why a cycle need not be a deadlock. `others`: a waiter in it has blockers outside it, whose end may be enough.
 * `queue`: one is only held back by the order, which gives way. `tasks`: a client in it may run separate tasks.
 */
export type Doubt = 'others' | 'queue' | 'tasks'

export interface Cycle {
  /** Each waits for its blocker, who has the next wait. The last leads to the first. */
  steps: { wait: WaitView; blocker: Blocker }[]
  /** How many waits all wait for each other. `steps` is one shortest round among them. */
  size: number
  doubts: Doubt[]
}

/** A wait, one of its blockers, or some waits of one client. The last keeps holders × waits from being edges. */
interface Node {
  wait?: WaitView
  blocker?: Blocker
  next: Node[]
}

/** Building it and `trace` are linear in the waits and their blockers. */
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

  /** The first few waits that may be keeping this blocker in the way, and how many there are. */
  waitsBehind(blocker: Blocker, max: number): { waits: WaitView[]; total: number } {
    const lists = this.behind(blocker).map((node) => (node.wait ? [node] : node.next))
    const first = lists.flatMap((list) => list.slice(0, max)).slice(0, max)
    return { waits: first.flatMap(({ wait }) => wait ?? []), total: lists.reduce((sum, list) => sum + list.length, 0) }
  }

  /** All the waits that `roots` lead to, in the cluster's order, and their cycles, the least doubtful first. */
  trace(roots: WaitView[]): { waits: WaitView[]; cycles: Cycle[] } {
    const components = componentsFrom(roots.flatMap(({ id }) => this.nodes.get(id) ?? []))
    const reached = new Set(components.flat().map(({ wait }) => wait))
    const cycles = components.filter((component) => component.length > 1).flatMap(cycleOf)
    return {
      waits: this.waits.filter((wait) => reached.has(wait)),
      cycles: cycles.sort((a, b) => a.doubts.length - b.doubts.length),
    }
  }

  /** Participants of one client that have different names act for themselves. */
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
    // A full list may leave some out.
    others: waiting.some(({ next }) => next.length >= LIMITS.blockers || next.some((one) => !members.has(one))),
    queue: component.some(({ blocker }) => blocker?.fence === null),
    tasks: steps.length === 1 || component.some(hasSeveralWaits),
  }
  return [{ steps, size: waiting.length, doubts: (Object.keys(holds) as Doubt[]).filter((doubt) => holds[doubt]) }]
}

function hasSeveralWaits({ wait, next }: Node): boolean {
  return !wait && next.length > 1
}
