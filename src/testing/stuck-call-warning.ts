import type { EventLoop } from './event-loop.js'
import { clearTimeout, setTimeout } from './real-time.js'

/** The warning comes well before the 5 s after which Jest and Vitest give a test up. */
const WARN_AFTER_MS = 2000
const MAX_CALLS_NAMED = 3
const MAX_REASONS = 6

interface WatchedCall {
  description: string
  /** Returns sentences that say what the call waits for, as far as that is known. */
  explain(): Promise<string[]>
}

/**
 * Explains a test that hangs because it awaits a call that cannot settle yet. The call is not failed, because the test
 * may have left it waiting on purpose while it does something slow.
 */
export class StuckCallWarning {
  private readonly calls = new Set<WatchedCall>()
  private timer: NodeJS.Timeout | undefined
  private isOver = false

  constructor(
    private readonly loop: EventLoop,
    private readonly isAdvancing: () => boolean,
  ) {}

  watch<T>(call: Promise<T>, description: string, explain: WatchedCall['explain']): Promise<T> {
    const watched = { description, explain }
    this.calls.add(watched)
    this.restart()
    return call.finally(() => {
      this.calls.delete(watched)
      this.restart()
    })
  }

  /**
   * Begins the delay again. The timer keeps the process alive, or a test that awaits a stuck call would end before the
   * warning, with only "unsettled promise" to go by.
   */
  restart(): void {
    clearTimeout(this.timer)
    if (this.calls.size > 0 && !this.isOver) this.timer = setTimeout(() => void this.warn(), WARN_AFTER_MS)
  }

  stop(): void {
    this.isOver = true
    clearTimeout(this.timer)
  }

  private async warn(): Promise<void> {
    if (this.isAdvancing() || !this.loop.isIdle) return this.restart()
    this.isOver = true
    const distinct = new Map([...this.calls].map((call) => [call.description, call]))
    const calls = [...distinct.values()].slice(0, MAX_CALLS_NAMED)
    // A client's token may not allow the reads that an explanation takes, and the warning is still of use without one.
    const reasons = (await Promise.all(calls.map((call) => call.explain().catch(() => [])))).flat()
    const subject = calls.map(({ description }) => description).join(' and ')
    console.warn(
      [
        `petrel/testing: ${subject} has waited for ${WARN_AFTER_MS / 1000} s of real time.`,
        ...[...new Set(reasons)].slice(0, MAX_REASONS),
        "A test cluster's clock stands still. If the call needs time to pass, start it without await, then await " +
          'cluster.advance(duration), and then await the call. If the test has ended, call cluster.close().',
      ].join('\n  '),
    )
  }
}
