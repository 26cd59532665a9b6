// Decides when a client may dial. A lone client dials at once. But if thousands did so after one failure, the
// handshakes would delay the nodes' heartbeats and renewals, and the clients would lose the leases that they were
// hurrying to save.
//
// So a node with many clients tells them over how long to spread their dials (`spreadMs`). A client's allowance is that
// time, or the longest delay that its lease can afford if that is shorter. A node with few clients sends no spread, and
// the allowance is then 0.
import { TICK_MS } from './stall-free-clock.js'

/** A client whose caller is waiting uses only this share of its allowance. */
const URGENT_SHARE = 1 / 8
/**
 * The pause between dials grows as a share of the time for which they have failed, up to `maxMs`. The pause is also at
 * least a multiple of the allowance, and a larger one while a dial is unanswered, since another dial would waste a
 * handshake.
 */
const PAUSE = { shareOfOutage: 1 / 10, maxMs: 1000, afterFailure: 0.5, whileDialling: 1.5 }
/** A client on a healthy follower is already being served, so moves to the leader are spread this many times wider. */
const MOVE_SPREAD = 10

/** A client whose renewal is due has the least time left, so it dials within this share of its allowance. */
const RENEWAL_DUE_SHARE = 1 / 4

export interface DialNeed {
  /** A caller is waiting for an answer. */
  urgent: boolean
  /** The client has no node at all, rather than a slow one. */
  lost: boolean
  renewalDue: boolean
  /** An earlier dial is still unanswered, and may be waiting its turn at a node. */
  dialling: boolean
}

/**
 * Returns a generator of numbers from 0 to 1. The seed makes clients differ, while a simulated run can still be
 * repeated.
 */
export function seededRandom(seed: string): () => number {
  let state = 0
  const mix = (input: number): number => {
    state = Math.imul(state ^ input, 0x9e3779b1)
    return (state ^= state >>> 15)
  }
  for (const character of seed) mix(character.charCodeAt(0))
  let draws = 0
  return () => (Math.imul(mix(++draws), 0x9e3779b1) >>> 0) / 2 ** 32
}

/**
 * Times the dials of one client's search for a node, according to how many other clients are likely to be searching
 * too.
 */
export class Backoff {
  /** The time over which the last node asked its clients to spread their dials, or 0 if the node had few clients. */
  spreadMs = 0
  private search: { beganAt: number; dialledAt?: number; jitter: number } | undefined

  /**
   * `slackMs` is the longest delay that the client's lease can afford. `throttleMs` is how long the platform may hold a
   * dial back after many have failed, as a browser does. Dialling often gains nothing there, so the pause grows faster,
   * up to that time.
   */
  constructor(
    private readonly slackMs: number,
    private readonly random: () => number,
    private readonly throttleMs = 0,
  ) {}

  /** How much longer than a lone client this client waits for a node, given how many others the node has to serve. */
  get allowanceMs(): number {
    return Math.min(this.spreadMs, this.slackMs)
  }

  /** Returns whether a dial is due now. The first call after `endSearch` begins a new search. */
  mayDial(now: number, { urgent, lost, renewalDue, dialling }: DialNeed): boolean {
    const { beganAt, dialledAt, jitter } = (this.search ??= { beganAt: now, jitter: this.random() })
    const allowanceMs = this.allowanceMs * (urgent ? URGENT_SHARE : 1)
    const halfToWhole = (1 + jitter) / 2
    if (dialledAt === undefined) {
      // A slow node is more likely to be busy than hung, so no client leaves it at once.
      if (!lost) return now - beganAt >= allowanceMs * halfToWhole
      return urgent || now - beganAt >= allowanceMs * jitter * (renewalDue ? RENEWAL_DUE_SHARE : 1)
    }
    const { shareOfOutage, maxMs } = this.throttleMs > 0 ? { shareOfOutage: 1 / 2, maxMs: this.throttleMs } : PAUSE
    const outageMs = Math.min(shareOfOutage * (now - beganAt), maxMs, this.slackMs)
    const pauseMs =
      halfToWhole * Math.max(outageMs, allowanceMs * (dialling ? PAUSE.whileDialling : PAUSE.afterFailure))
    return pauseMs <= TICK_MS || now - dialledAt >= pauseMs
  }

  dialled(now: number): void {
    if (this.search) this.search = { ...this.search, dialledAt: now, jitter: this.random() }
  }

  get hasDialled(): boolean {
    return this.search?.dialledAt !== undefined
  }

  endSearch(): void {
    this.search = undefined
  }

  /**
   * Picks which of `count` other endpoints to try first, at random, so that many clients divide themselves among them.
   */
  pick(count: number): number {
    return Math.floor(this.random() * count)
  }

  /** Returns how long to stay on a healthy follower before moving to the leader. */
  moveDelayMs(): number {
    return this.random() * MOVE_SPREAD * this.spreadMs
  }
}
