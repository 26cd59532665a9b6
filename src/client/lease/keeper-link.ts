// The interface between a lease on the client's thread and its `LeaseKeeper` on the keeper thread.
import type { Recall } from '../../api/commands.js'
import type { Access } from '../connection/access.js'

/** Everything that a `LeaseKeeper` needs to renew one lease. The object can be posted to another thread. */
export interface KeepAliveConfig {
  lease: number
  clientKey: string
  access: Access
  cluster: string | undefined
  endpoints: string[]
  discover: boolean
  ttlMs: number
  maxStallMs: number
  /** The memory of the lease's `SharedLeaseTimes`. */
  memory: SharedArrayBuffer
}

export interface KeeperPort {
  /** Returns the next recall that the keeper has forwarded. This works even while the event loop is blocked. */
  takeRecall(): Recall | undefined
  close(): void
}

/** Runs each `LeaseKeeper` off the client's thread, on a clock that reads the same as the client's. */
export interface KeeperThread {
  /** Resolves once the thread runs, or has failed. */
  started: Promise<void>
  /** Starts a keeper for one lease. The method never throws, even if the thread has failed. */
  post(config: KeepAliveConfig): KeeperPort
}

const SLOTS = { clientRanAt: 0, clientRenewedAt: 1, keeperRenewedAt: 2, endedAt: 3 }
type Slot = keyof typeof SLOTS
const NEVER = -(2n ** 63n)

/**
 * The times that a lease and its keeper share across threads. Each slot has only one writer. The time of a renewal is
 * the time at which it was sent.
 */
export class SharedLeaseTimes {
  private readonly microseconds: BigInt64Array

  constructor(readonly memory: SharedArrayBuffer) {
    this.microseconds = new BigInt64Array(memory)
  }

  static blank(): SharedLeaseTimes {
    const sharedTimes = new SharedLeaseTimes(
      new SharedArrayBuffer(Object.keys(SLOTS).length * BigInt64Array.BYTES_PER_ELEMENT),
    )
    sharedTimes.microseconds.fill(NEVER)
    return sharedTimes
  }

  read(slot: Slot): number {
    const time = Atomics.load(this.microseconds, SLOTS[slot])
    return time === NEVER ? -Infinity : Number(time) / 1000
  }

  advance(slot: Slot, ms: number): void {
    if (ms > this.read(slot)) Atomics.store(this.microseconds, SLOTS[slot], BigInt(Math.floor(ms * 1000)))
  }
}
