import { getOrAdd } from '../../../src/base/collections.js'
import type { Grant } from '../../../src/client/index.js'
import type { SessionView } from '../../../src/wire/views.js'
import { check } from '../violation.js'

interface Holder {
  readonly name: string
  readonly running: boolean
}

interface Belief {
  holder: Holder
  action: string
  fence: number
  /** Taken once, since asking a grant for its signal makes it look at the clock. */
  signal: AbortSignal
}

/** What clients believe that they hold, against each other and against the cluster. */
export class GrantChecks {
  /** The highest fence that any client has been given. */
  highestFence = 0
  private readonly fences = new Set<number>()
  private readonly beliefs = new Map<string, Set<Belief>>()
  private readonly held = new Map<string, number[]>()
  private highestHeld = 0

  constructor(private readonly mayRunTogether: (session: string, actions: string[]) => boolean) {}

  /** `floor` is what `highestFence` was when the call began. */
  received(fence: number, floor: number): void {
    check(fence > floor && !this.fences.has(fence), 'fences rise', () => `${fence} was given after ${floor}`)
    this.fences.add(fence)
    this.highestFence = Math.max(this.highestFence, fence)
  }

  /** The client counts on the grant until it aborts, or the returned function is called. */
  believe(holder: Holder, session: string, action: string, { fence, signal }: Grant): () => void {
    const belief = { holder, action, fence, signal }
    const beliefs = getOrAdd(this.beliefs, session, () => new Set<Belief>()).add(belief)
    this.checkBeliefs(session)
    return () => beliefs.delete(belief)
  }

  /** Takes the sessions that one entry has changed. Those that it has removed have no view. */
  changed(sessions: Map<string, SessionView | undefined>): void {
    const floor = this.highestHeld
    for (const [session, { holders } = { holders: [] }] of sessions) {
      const before = this.held.get(session) ?? []
      const fences = holders.map(({ fence }) => fence)
      for (const fence of fences) {
        check(fence > floor || before.includes(fence), 'fences rise', () => `${fence} was issued after ${floor}`)
        this.highestHeld = Math.max(this.highestHeld, fence)
      }
      this.held.set(session, fences)
      const actions = holders.map(({ action }) => action)
      check(this.mayRunTogether(session, actions), "the protocol's rule holds", () => `${session}: ${actions.join()}`)
      this.checkBeliefs(session)
    }
  }

  private checkBeliefs(session: string): void {
    const beliefs = [...(this.beliefs.get(session) ?? [])].filter((one) => one.holder.running && !one.signal.aborted)
    const all = (): string => `${session}: ${beliefs.map(({ holder, fence }) => `${holder.name} has ${fence}`).join()}`
    const actions = beliefs.map(({ action }) => action)
    check(this.mayRunTogether(session, actions), 'no two running clients believe they hold the same tokens', all)
    const granted = beliefs.every(({ fence }) => this.held.get(session)?.includes(fence))
    check(granted, 'a running holder is told before its tokens move', all)
  }
}
