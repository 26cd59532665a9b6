import type { Recall } from '../../api/commands.js'
import type { Access } from '../connection/access.js'

/** All that a standby needs to renew one lease. It can be posted to another thread. */
export interface KeepAliveConfig {
  lease: number
  clientKey: string
  access: Access
  cluster: string | undefined
  endpoints: string[]
  discover: boolean
  ttlMs: number
  maxStallMs: number
  /** Of a `SharedLeaseTimes`. */
  memory: SharedArrayBuffer
}

export interface KeeperPort {
  /** The next recall that the standby has passed on. It needs no turn of the event loop to arrive. */
  takeRecall(): Recall | undefined
  close(): void
}

/** Runs each `LeaseKeeper` off the client's thread, on a clock that reads the same as the client's. */
export interface KeeperThread {
  /** Resolves once the thread runs, or has failed. */
  started: Promise<void>
  /** It never throws. */
  post(config: KeepAliveConfig): KeeperPort
}

const SLOTS = { clientRanAt: 0, clientRenewedAt: 1, keeperRenewedAt: 2, endedAt: 3 }
type Slot = keyof typeof SLOTS
const NEVER = -(2n ** 63n)

/** The times that a lease and its standby share. Each has one writer, and that of a renewal is when it was sent. */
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
