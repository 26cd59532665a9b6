import type { SessionView } from '../../../src/api/views/sessions.js'
import { getOrAdd } from '../../../src/base/collections.js'
import type { Grant } from '../../../src/client/index.js'
import { check } from '../violation.js'

interface Holder {
  readonly name: string
  readonly running: boolean
}

interface ClientGrantView {
  holder: Holder
  action: string
  fence: number
  /**
   * The signal is read only once, since reading a grant's `signal` makes the client check the clock, and that could
   * hide a late abort.
   */
  signal: AbortSignal
}

/** Checks the grants that clients believe they hold, against each other and against the cluster's state. */
export class GrantChecks {
  /** The highest fence that any client has been given. */
  highestFence = 0
  /** Every fence that a client has been given. */
  readonly fences = new Set<number>()
  private readonly clientViews = new Map<string, Set<ClientGrantView>>()
  private readonly held = new Map<string, SessionView['holders']>()
  private highestHeld = 0

  constructor(private readonly mayRunTogether: (session: string, actions: string[]) => boolean) {}

  /**
   * Checks a fence that a client has just been given. `floor` is the value that `highestFence` had when the call began.
   */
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

  /** Records that a client relies on the grant, until its signal aborts or the returned function is called. */
  relyOn(
    holder: Holder,
    session: string,
    action: string,
    { fence, signal }: Pick<Grant, 'fence' | 'signal'>,
  ): () => void {
    const view = { holder, action, fence, signal }
    const clientViews = getOrAdd(this.clientViews, session, () => new Set<ClientGrantView>()).add(view)
    this.checkClientViews(session)
    return () => clientViews.delete(view)
  }

  /** Checks that a grant has really ended, once its holder has been told that its release or abort took effect. */
  ended({ name }: Holder, session: string, fence: number): void {
    const running = this.held.get(session)?.some((grant) => grant.fence === fence && !grant.parked)
    check(
      !running,
      'no lost write',
      () => `${name} was told that fence ${fence} had ended, and ${session} still runs it`,
    )
  }

  /** Checks the sessions that one log entry has changed. A session that the entry has removed has no view. */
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
      this.checkClientViews(session)
    }
  }

  private checkClientViews(session: string): void {
    const clientViews = [...(this.clientViews.get(session) ?? [])].filter(
      (one) => one.holder.running && !one.signal.aborted,
    )
    const claim = ({ holder, action, fence }: ClientGrantView): string =>
      `${holder.name} counts on ${action} with fence ${fence}`
    const actions = clientViews.map(({ action }) => action)
    const clash = (): string => `in ${session}, ${clientViews.map(claim).join(', while ')}, and no signal has aborted`
    check(this.mayRunTogether(session, actions), 'told first', clash)
    for (const view of clientViews) {
      const granted = this.held.get(session)?.some(({ fence }) => fence === view.fence)
      check(granted, 'told first', () => `${claim(view)}, which ${session} has taken back before its signal aborted`)
    }
  }
}
