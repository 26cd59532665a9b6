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
  private readonly held = new Map<string, SessionView['holders']>()
  private highestHeld = 0

  constructor(private readonly mayRunTogether: (session: string, actions: string[]) => boolean) {}

  /** `floor` is what `highestFence` was when the call began. */
  received(fence: number, floor: number): void {
    check(
      fence > floor && !this.fences.has(fence),
      'rising fences',
      () =>
        `a client was given fence ${fence}, and ${this.fences.has(fence) ? 'that one' : floor} had been given before`,
    )
    this.fences.add(fence)
    this.highestFence = Math.max(this.highestFence, fence)
  }

  /** The client counts on the grant until it aborts, or the returned function is called. */
  believe(
    holder: Holder,
    session: string,
    action: string,
    { fence, signal }: Pick<Grant, 'fence' | 'signal'>,
  ): () => void {
    const belief = { holder, action, fence, signal }
    const beliefs = getOrAdd(this.beliefs, session, () => new Set<Belief>()).add(belief)
    this.checkBeliefs(session)
    return () => beliefs.delete(belief)
  }

  /** The holder has been told that its release or abort took effect. */
  ended({ name }: Holder, session: string, fence: number): void {
    const running = this.held.get(session)?.some((grant) => grant.fence === fence && !grant.parked)
    check(
      !running,
      'no lost write',
      () => `${name} was told that fence ${fence} had ended, and ${session} still runs it`,
    )
  }

  /** Takes the sessions that one entry has changed. Those that it has removed have no view. */
  changed(sessions: Map<string, SessionView | undefined>): void {
    const floor = this.highestHeld
    for (const [session, { holders } = { holders: [] }] of sessions) {
      const before = this.held.get(session) ?? []
      for (const { fence } of holders) {
        const rises = fence > floor || before.some((grant) => grant.fence === fence)
        check(rises, 'rising fences', () => `${session} issued fence ${fence} after fence ${floor}`)
        this.highestHeld = Math.max(this.highestHeld, fence)
      }
      this.held.set(session, holders)
      const actions = holders.map(({ action }) => action)
      const all = (): string =>
        holders.map(({ action, label, fence }) => `${action} to ${label} with fence ${fence}`).join(', and ')
      check(this.mayRunTogether(session, actions), 'no double grant', () => `${session} has granted at once ${all()}`)
      this.checkBeliefs(session)
    }
  }

  private checkBeliefs(session: string): void {
    const beliefs = [...(this.beliefs.get(session) ?? [])].filter((one) => one.holder.running && !one.signal.aborted)
    const claim = ({ holder, action, fence }: Belief): string =>
      `${holder.name} counts on ${action} with fence ${fence}`
    const actions = beliefs.map(({ action }) => action)
    const clash = (): string => `in ${session}, ${beliefs.map(claim).join(', while ')}, and no signal has aborted`
    check(this.mayRunTogether(session, actions), 'told first', clash)
    for (const belief of beliefs) {
      const granted = this.held.get(session)?.some(({ fence }) => fence === belief.fence)
      check(granted, 'told first', () => `${claim(belief)}, which ${session} has taken back before its signal aborted`)
    }
  }
}
