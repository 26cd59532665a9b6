import { PetrelError } from '../api/errors.js'
import { describePeriod } from '../base/duration.js'
import type { Activity } from './activity.js'
import type { ClientHost } from './client-host.js'
import type { EventLoop } from './event-loop.js'
import type { TestNode } from './node.js'
import { clearTimeout, setTimeout } from './real-time.js'

interface Advance {
  until: number
  resolve(): void
  reject(error: unknown): void
}

export interface TimelineParts {
  loop: EventLoop
  node: TestNode
  activity: Activity
  hosts: ReadonlySet<ClientHost>
  busyTimeoutMs: number
}

/**
 * Moves virtual time. The timeline waits until nothing more happens at the present time, jumps to the next time at which
 * something is due, and repeats. Its cost therefore follows the number of events, and not the length of the period.
 */
export class Timeline {
  /** The calls of `advance` that are under way, with the earliest end first. */
  private readonly advances: Advance[] = []
  private isRunning = false

  constructor(private readonly parts: TimelineParts) {}

  get isAdvancing(): boolean {
    return this.isRunning
  }

  /** Resolves when `ms` have passed. Calls may overlap, since a handler may call this while the test's call waits for it. */
  advance(ms: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const until = this.parts.loop.now + ms
      // If two calls of `advance` end at the same time, the newer is resolved first. A handler may have made the newer
      // call, and the older call cannot finish until that handler has.
      const index = this.advances.findIndex((other) => other.until >= until)
      this.advances.splice(index === -1 ? this.advances.length : index, 0, { until, resolve, reject })
      if (!this.isRunning) void this.run()
    })
  }

  failAll(error: unknown): void {
    for (const advance of this.advances.splice(0)) advance.reject(error)
  }

  private async run(): Promise<void> {
    this.isRunning = true
    try {
      while (this.advances.length > 0) {
        await this.settle()
        const [first] = this.advances
        if (first && first.until > this.parts.loop.now) this.jumpTowards(first.until)
        else this.advances.shift()?.resolve()
      }
    } catch (error) {
      this.failAll(error)
    }
    this.isRunning = false
  }

  /** Resolves once the cluster is idle and no handler is working, and rejects if that never happens. */
  private settle(): Promise<void> {
    const { loop, activity, busyTimeoutMs } = this.parts
    return new Promise((resolve, reject) => {
      let hasFailed = false
      const timer = setTimeout(() => {
        hasFailed = true
        reject(neverIdle(busyTimeoutMs))
      }, busyTimeoutMs)
      const check = async (): Promise<void> => {
        await loop.whenIdle()
        // The loop may have been woken again before this function was resumed.
        const change = loop.isIdle ? activity.nextChange() : Promise.resolve()
        if (change && !hasFailed) return void change.then(check)
        clearTimeout(timer)
        resolve()
      }
      void check()
    })
  }

  private jumpTowards(until: number): void {
    const { loop, node, hosts } = this.parts
    // Live clients' leases are first renewed to the end, so that their deadlines do not count as events.
    for (const host of hosts) host.renewOnNode(until)
    loop.now = Math.max(loop.now + 1, Math.ceil(Math.min(until, node.nextDue, loop.nextTimerAt)))
    for (const host of hosts) host.onJump()
    node.noteChange()
  }
}

function neverIdle(busyTimeoutMs: number): PetrelError {
  return new PetrelError(
    'TIMEOUT',
    `advance: the clock has not moved for ${describePeriod(busyTimeoutMs)} of real time, because calls or handlers keep ` +
      'the cluster busy. End any loop that never waits for a rate or a timer of the cluster, or raise busyTimeout',
  )
}
