import type { Recall } from '../wire/commands.js'
import type { Access } from './access.js'

/** All that a standby needs to renew one lease. It can be posted to another thread. */
export interface Duty {
  lease: number
  clientKey: string
  access: Access
  cluster: string | undefined
  endpoints: string[]
  discover: boolean
  ttlMs: number
  maxStallMs: number
  /** Of a `LeaseBoard`. */
  memory: SharedArrayBuffer
}

export interface StandbyLine {
  /** The next recall that the standby has passed on. It needs no turn of the event loop to arrive. */
  takeRecall(): Recall | undefined
  close(): void
}

/** Runs each `Standby` off the client's thread, on a clock that reads the same as the client's. */
export interface StandbyThread {
  /** Resolves once the thread runs, or has failed. */
  started: Promise<void>
  /** It never throws. */
  post(duty: Duty): StandbyLine
}

const SLOTS = { clientRanAt: 0, clientRenewedAt: 1, standbyRenewedAt: 2, endedAt: 3 }
type Slot = keyof typeof SLOTS
const NEVER = -(2n ** 63n)

/** The times that a lease and its standby share. Each has one writer, and that of a renewal is when it was sent. */
export class LeaseBoard {
  private readonly microseconds: BigInt64Array

  constructor(readonly memory: SharedArrayBuffer) {
    this.microseconds = new BigInt64Array(memory)
  }

  static blank(): LeaseBoard {
    const board = new LeaseBoard(new SharedArrayBuffer(Object.keys(SLOTS).length * BigInt64Array.BYTES_PER_ELEMENT))
    board.microseconds.fill(NEVER)
    return board
  }

  read(slot: Slot): number {
    const time = Atomics.load(this.microseconds, SLOTS[slot])
    return time === NEVER ? -Infinity : Number(time) / 1000
  }

  advance(slot: Slot, ms: number): void {
    if (ms > this.read(slot)) Atomics.store(this.microseconds, SLOTS[slot], BigInt(Math.floor(ms * 1000)))
  }
}
