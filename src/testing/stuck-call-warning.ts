import type { EventLoop } from './event-loop.js'
import { clearTimeout, setTimeout } from './real-time.js'

/** The warning comes well before the 5 s after which Jest and Vitest give a test up. */
const WARN_AFTER_MS = 2000

/**
 * Explains a test that hangs because it awaits a call for which time must pass. The call is not failed, because the test
 * may have left it waiting on purpose while it does something slow.
 */
export class StuckCallWarning {
  private readonly calls = new Set<{ description: string }>()
  private timer: NodeJS.Timeout | undefined
  private isOver = false

  constructor(
    private readonly loop: EventLoop,
    private readonly isAdvancing: () => boolean,
  ) {}

  watch<T>(call: Promise<T>, description: string): Promise<T> {
    const watched = { description }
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
    if (this.calls.size > 0 && !this.isOver) this.timer = setTimeout(() => this.warn(), WARN_AFTER_MS)
  }

  stop(): void {
    this.isOver = true
    clearTimeout(this.timer)
  }

  private warn(): void {
    if (this.isAdvancing() || !this.loop.isIdle) return this.restart()
    this.isOver = true
    const descriptions = [...new Set([...this.calls].map(({ description }) => description))]
    console.warn(
      `petrel/testing: ${descriptions.slice(0, 3).join(' and ')} has waited for ${WARN_AFTER_MS / 1000} s of real time. ` +
        "A test cluster's clock stands still, so if the call needs time to pass, start it without await, then " +
        'await cluster.advance(duration), and then await the call. The calls of a crashed client never settle. ' +
        'If the test has ended, call cluster.close().',
    )
  }
}
