import { getOrAdd } from '../../../src/base/collections.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'

/** These figures restate the promise in docs/flow-control.md, "Late grants", for a period of a second or more. */
const LATE_SHARE = 0.08
const SLOW_FACTOR = 1.5
/** The library allows more than `LATE_SHARE` only after all its round trips have been slow for this long. */
const SLOW_FOR_MS = 9000
const ROUNDING_MS = 2

/** A call that ended with a grant, on its client's clock. */
interface Call {
  beganAt: number
  endedAt: number
}

/** Checks that no program is given a grant that has used up too much of its rate's period. */
export class LateGrantChecks {
  private readonly calls = new WeakMap<SimUser, Call[]>()

  /** Each process's clock runs fast or slow by up to the fraction `drift`. */
  constructor(private readonly drift: number) {}

  /** Takes in a grant at the moment at which the program gets it. `ageMs` is the log time since the grant was made. */
  received(user: SimUser, beganAt: number, ageMs: number, per: number): void {
    const now = user.host.clock.now()
    const calls = getOrAdd(this.calls, user, (): Call[] => [])
    calls.push({ beganAt, endedAt: now })
    if (per < 1000) return
    // Each call includes a round trip, so a quick recent call proves that the network has not been slow throughout.
    const recent = calls.filter((call) => call.beganAt > now - SLOW_FOR_MS)
    const quickestMs = Math.min(...recent.map((call) => call.endedAt - call.beganAt))
    const networkMs = now - user.startedAt < SLOW_FOR_MS ? 0 : SLOW_FACTOR * quickestMs
    // The leader's clock may have gained on the client's since the client last heard the log time, during this call.
    const gainMs = ((2 * this.drift) / (1 - this.drift)) * (now - beganAt)
    const mostMs = Math.max(LATE_SHARE * per, networkMs) + gainMs + ROUNDING_MS
    const figures = (): string => `${user.name} got a grant that was ${ageMs} ms old, and ${mostMs} ms is the most`
    check(ageMs <= mostMs, 'no grant is late', figures)
  }
}
