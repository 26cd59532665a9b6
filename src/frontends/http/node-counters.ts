import { getOrAdd } from '../../base/collections.js'
import type { Disk } from '../../replica/interfaces.js'
import { Histogram } from '../../service/metrics/histogram.js'

const SYNC_BOUNDS_SECONDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, Infinity]

/**
 * Counts events for /metrics. The counts are plain numbers, so a node that is never scraped loads no metrics library.
 */
export class NodeCounters {
  /** The number of requests that were answered, by route and then by status. */
  readonly requests = new Map<string, Map<number, number>>()
  readonly syncs = new Histogram(SYNC_BOUNDS_SECONDS)
  leaderChanges = 0
  private ledTerm: number | undefined

  noteRequest(route: string, status: number): void {
    const byStatus = getOrAdd(this.requests, route, () => new Map<number, number>())
    byStatus.set(status, (byStatus.get(status) ?? 0) + 1)
  }

  /**
   * Counts a change of leader when a leader is known in a new term. The first leader that a node finds is no change.
   */
  noteLeader({ leader, term }: { leader: unknown; term: number }): void {
    if (leader === null) return
    if (term !== (this.ledTerm ?? term)) this.leaderChanges++
    this.ledTerm = term
  }

  /** Returns the same disk, with the duration of each synced write recorded. */
  timed(disk: Disk): Disk {
    return {
      write: (write) => {
        const began = performance.now()
        const written = disk.write(write)
        // A failure is ignored here, because the caller gets the same promise and handles the failure.
        written.then(
          () => this.noteSync(began),
          () => undefined,
        )
        return written
      },
      writeNow: (write) => {
        const began = performance.now()
        const written = disk.writeNow(write)
        if (written) this.noteSync(began)
        return written
      },
      stage: (records, fresh) => disk.stage(records, fresh),
      openSnapshot: () => disk.openSnapshot(),
      compact: () => disk.compact(),
    }
  }

  private noteSync(began: number): void {
    this.syncs.observe((performance.now() - began) / 1000)
  }
}
