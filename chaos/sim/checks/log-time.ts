import type { DiskWrite } from '../../../src/replica/ports.js'
import type { Packet } from '../network.js'
import type { SimNode } from '../node.js'
import type { SimProcess } from '../time.js'
import { check } from '../violation.js'

/** Stamps are whole milliseconds. */
const ROUNDING_MS = 2

/**
 * An election loses no log time but what passed before the winner had its last entry. Time is read from the winner's
 * own clock, which begins at its restart, so drift, restarts and late delivery need no margin.
 */
export class LogTimeChecks {
  /** When a run last synced a change to its log. The change arrived no later. */
  private readonly grewAt = new WeakMap<SimProcess, number>()
  /** What log time must have reached when a run last asked for votes. It wins no earlier. */
  private readonly floors = new WeakMap<SimProcess, { term: number; stamp: number }>()

  written({ run: { process } }: SimNode, { entries, install }: DiskWrite): void {
    if (install || entries.length > 0) this.grewAt.set(process, process.now())
  }

  sent({ name, run: { process }, disk }: SimNode, { message }: Packet): void {
    if (message.type === 'vote' && message.ballot !== 'pre') {
      const stamp = disk.confirmed.last.stamp + process.now() - (this.grewAt.get(process) ?? 0)
      this.floors.set(process, { term: message.term, stamp })
    }
    if (message.type !== 'append') return
    const floor = this.floors.get(process)
    for (const { index, term, stamp } of message.entries) {
      if (term !== floor?.term) continue
      const lag = (): string =>
        `${name} won term ${term} and stamped entry ${index} with ${stamp}, though log time had reached ` +
        `${Math.floor(floor.stamp)}, so every lease lasts that much longer`
      check(stamp >= floor.stamp - ROUNDING_MS, 'leases end', lag)
    }
  }
}
