import type { DiskWrite } from '../../../src/replica/interfaces.js'
import type { SimProcess } from '../event-loop.js'
import type { Packet } from '../network.js'
import type { SimNode } from '../node.js'
import { check } from '../violation.js'

/** The check allows for rounding, because timestamps are whole milliseconds. */
const ROUNDING_MS = 2

/**
 * Checks that an election loses no log time, except the time that passed before the winner received its last entry.
 * Lost log time would make every lease last longer. Time is measured on the winner's own clock, which starts when its
 * process does, so the check needs no margin for drift, restarts or late delivery.
 */
export class LogTimeChecks {
  /** When each process last synced a change to its log. The change cannot have arrived later than that. */
  private readonly grewAt = new WeakMap<SimProcess, number>()
  /**
   * The log time that must have been reached when each process last asked for votes. The process cannot win before
   * then.
   */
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
