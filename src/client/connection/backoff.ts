// When a client may dial. A lone client dials at once, but thousands that did so after one failure would keep the
// nodes from their heartbeats and renewals, and so lose the leases that they were hurrying to save.
//
// A crowd is the many clients of one node, which lose it together. The node tells them over how long to spread their
// dials. A client's allowance is that time, or the longest delay that its lease can afford if that is shorter.
import { TICK_MS } from './stall-free-clock.js'

/** A client whose caller is waiting takes this share of the delays that an idle one takes. */
const URGENT_SHARE = 1 / 8
/**
 * The pause between dials grows to a share of the time for which they have failed, up to the longest. In a crowd it is
 * at least a multiple of the allowance: a larger one while a dial is unanswered, since another would waste a handshake.
 */
const PAUSE = { shareOfOutage: 1 / 10, maxMs: 1000, afterFailure: 0.5, whileDialling: 1.5 }
/** A client on a healthy follower is being served, so moves to the leader are spread this many times wider. */
const MOVE_SPREAD = 10

/** Of a crowd that has lost its node, those whose leases have the least time left dial within this share of the spread. */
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

/** Numbers from 0 to 1 that follow from the seed, so that clients differ and a simulated run can be repeated. */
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

/** Times one client's search for a node, by how many other clients are likely to be searching too. */
export class Backoff {
  /** The time over which the last node asked its clients to spread their dials. It is 0 where there are few. */
  spreadMs = 0
  private search: { beganAt: number; dialledAt?: number; jitter: number } | undefined

  /** `slackMs` is the longest delay that the client's lease can afford. */
  constructor(
    private readonly slackMs: number,
    private readonly random: () => number,
  ) {}

  /** How much longer than a lone client this one waits for a node, which has that many others to serve. */
  get allowanceMs(): number {
    return Math.min(this.spreadMs, this.slackMs)
  }

  /** Begins a search unless one is under way. */
  mayDial(now: number, { urgent, lost, renewalDue, dialling }: DialNeed): boolean {
    const { beganAt, dialledAt, jitter } = (this.search ??= { beganAt: now, jitter: this.random() })
    const allowanceMs = this.allowanceMs * (urgent ? URGENT_SHARE : 1)
    const halfToWhole = (1 + jitter) / 2
    if (dialledAt === undefined) {
      // A node that is slow is more likely to be busy than hung, so nobody leaves it at once.
      if (!lost) return now - beganAt >= allowanceMs * halfToWhole
      return urgent || now - beganAt >= allowanceMs * jitter * (renewalDue ? RENEWAL_DUE_SHARE : 1)
    }
    const outageMs = Math.min(PAUSE.shareOfOutage * (now - beganAt), PAUSE.maxMs, this.slackMs)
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

  /** Which of `count` other endpoints to try first. A crowd divides itself among them. */
  pick(count: number): number {
    return Math.floor(this.random() * count)
  }

  /** How long to stay on a healthy follower before moving to the leader. */
  moveDelayMs(): number {
    return this.random() * MOVE_SPREAD * this.spreadMs
  }
}
