import type { Command } from '../../api/commands.js'
import type { Cleanup } from './cleanups.js'
import type { Core } from './core.js'
import type { Lease } from './leases.js'
import type { Steps } from './module.js'
import { checkOpenLease } from './permission.js'
import type { Recalls } from './recalls.js'

/** Listing this many recalls or waits in the answer to a renewal takes one unit of an entry's work limit. */
const LISTED_PER_UNIT = 16

/** What the life of a lease needs from the feature modules. */
export interface LeaseUsers {
  readonly recalls: Recalls
  /** Repeats the events that have ended any of these waits, since the client may have missed them. */
  resync(lease: Lease, seqs: number[]): void
  endLease(lease: number, expired: boolean): Steps
  settle(now: number): void
}

/** Opens, renews, closes and expires leases. */
export class LeaseCommands {
  private readonly endings: Cleanup<{ expired: boolean }>

  constructor(
    private readonly core: Core,
    private readonly modules: LeaseUsers,
  ) {
    this.endings = core.cleanups.define('lease', (id, { expired }) =>
      this.cleanUp(core.leases.find(Number(id)), expired),
    )
  }

  open(command: Extract<Command, { type: 'open' }>, now: number): void {
    const { leases, events } = this.core
    const error = checkOpenLease(this.core, command.token, command.ttl)
    if (error) events.emit(command.client, { type: 'not-opened', error })
    else events.emit(command.client, { type: 'opened', lease: leases.open(command, now).id, tag: command.tag })
  }

  renew(lease: Lease, { ack, tag, resync, standby }: Extract<Command, { type: 'renew' }>, now: number): void {
    const { leases, work, events } = this.core
    // The answer lists every recall. An entry that is out of time leaves a long list to the client's next renewal.
    const units = Math.floor((this.modules.recalls.countOf(lease.id) + (resync?.length ?? 0)) / LISTED_PER_UNIT)
    if (work.isOverrun && units > work.allowance) return
    work.spend(units)
    leases.renew(lease, ack, now)
    const recalls = this.modules.recalls.of(lease.id)
    events.emit(lease.client, {
      type: 'renewed',
      lease: lease.id,
      tag,
      ...(resync && { resync }),
      ...(standby && { standby }),
      ...(recalls && { recalls }),
    })
    if (resync) this.modules.resync(lease, resync)
  }

  close(lease: Lease, now: number): void {
    this.core.work.beginCleanup()
    this.end(lease, false)
    this.modules.settle(now)
  }

  /** Ends the leases whose deadlines have passed, as far as the work limit allows. */
  expire(now: number): void {
    const { leases, work } = this.core
    while (!work.isSpent && leases.nextDue <= now) {
      // Cluster version 1 has no work limit, and ends all expired leases in the order of their ids.
      for (const lease of leases.takeExpired(now, work.allowance === Infinity ? Infinity : 1)) this.end(lease, true)
      work.spend()
    }
  }

  private end(lease: Lease, expired: boolean): void {
    if (expired) this.core.activities.leaseLost(lease)
    this.core.leases.end(lease)
    this.core.deferred.remove(lease.id)
    this.endings.start(String(lease.id), { expired })
  }

  private *cleanUp(lease: Lease, expired: boolean): Steps {
    yield* this.modules.endLease(lease.id, expired)
    this.core.leases.remove(lease)
    this.core.events.emit(lease.client, { type: 'ended', lease: lease.id })
  }
}
