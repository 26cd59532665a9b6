import type { Protocol } from '../../../src/api/protocol.js'
import type { SessionView } from '../../../src/api/views/sessions.js'
import { assertDefined } from '../../../src/base/assert.js'
import type { ErrorCode, Grant } from '../../../src/client/index.js'
import { CounterBounds } from '../checks/counter-bounds.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import type { WorkloadContext, Workload } from './workload.js'

const SESSION = 'jobs'
const BENCHES = 2
/** The stock is more than any run uses. */
const STOCK = 100_000
/** Each action is named after its `onAbort`, and so is the place to which the action gives a token. */
const KINDS = ['rollback', 'finish', 'park'] as const
/**
 * These errors prove that a request never ran. After any other, it may have been granted without the client's
 * knowledge, and then ended by the loss of the lease.
 */
const NEVER_RAN: ErrorCode[] = ['TIMEOUT', 'UNAVAILABLE']

type Kind = (typeof KINDS)[number]

const JOBS: Protocol = {
  protocol: 'jobs',
  places: { benches: BENCHES, stock: STOCK, rollback: 0, finish: 0, park: 0 },
  actions: Object.fromEntries(
    KINDS.map((kind) => [kind, { hold: 'benches', take: 'stock', give: kind, onAbort: kind }]),
  ),
}

/** A held action that finishes leaves a token, so totals show whether grants ended as their holders were told. */
export function jobs({ reference }: WorkloadContext): Workload {
  const totals = Object.fromEntries(
    KINDS.map((kind) => [kind, new CounterBounds(`the place ${kind} of ${SESSION}`)]),
  ) as Record<Kind, CounterBounds>
  /** The fences that some client has tried to settle. */
  const settling = new Set<number>()
  let parkedFences: number[] = []

  function checkSession({ marking, holders }: SessionView): void {
    const tokensIn = (place: string): number => assertDefined(marking[place], `the place ${place}`)
    const accounted = KINDS.reduce((sum, kind) => sum + tokensIn(kind), tokensIn('stock') + holders.length)
    const conserved = accounted === STOCK && tokensIn('benches') === BENCHES - holders.length
    check(conserved, 'tokens are neither made nor lost', () => JSON.stringify({ marking, holders }))
    for (const kind of KINDS) totals[kind].check(tokensIn(kind))
    parkedFences = holders.filter(({ parked }) => parked).map(({ fence }) => fence)
  }

  async function settle(user: SimUser, fence: number): Promise<void> {
    const as = user.prng.pick(['finish', 'rollback'] as const)
    settling.add(fence)
    if (as === 'finish') totals.park.possible++
    // Another client may settle the grant first.
    const outcome = await user.call(`settle ${fence}`, user.client.releaseGrant(SESSION, { fence, as }), ['NOT_FOUND'])
    if (as !== 'finish') return
    if (outcome.ok) totals.park.acknowledged++
    else if (outcome.code === 'NOT_FOUND' || outcome.code === 'UNAVAILABLE') totals.park.possible--
  }

  async function end(user: SimUser, kind: Kind, grant: Grant): Promise<void> {
    const how = user.prng.pick(['release', 'abort'] as const)
    const total = totals[kind]
    const finishesByRelease = kind !== 'finish' && how === 'release'
    if (finishesByRelease) total.possible++
    const outcome = await user.end(SESSION, grant, how)
    if (!outcome.ok) return
    if (!outcome.value) {
      if (finishesByRelease) total.possible--
    } else if (finishesByRelease || kind === 'finish') total.acknowledged++
    else if (kind === 'park') {
      const parked = parkedFences.includes(grant.fence) || settling.has(grant.fence)
      check(parked, 'no lost write', () => `${user.name} aborted fence ${grant.fence}, which was not parked`)
    }
  }

  async function work(user: SimUser, kind: Kind): Promise<boolean> {
    // A grant of this kind finishes however it ends, since its `onAbort` is `finish`.
    if (kind === 'finish') totals.finish.possible++
    const outcome = await user.ask(SESSION, kind, user.client.action(SESSION, kind))
    if (outcome.ok && outcome.value) {
      await user.keep(SESSION, kind, outcome.value)
      await end(user, kind, outcome.value)
      return true
    }
    if (kind === 'finish' && (outcome.ok || NEVER_RAN.includes(outcome.code))) totals.finish.possible--
    return false
  }

  return {
    protocols: { [SESSION]: JOBS },
    mayRunTogether: (actions) => actions.length <= BENCHES,
    checkSession,

    async step(user) {
      for (const fence of parkedFences) await settle(user, fence)
      const served = await work(user, user.prng.pick(KINDS))
      // The session is checked here too, because an answer narrows the bounds without changing the session.
      checkSession(reference.views.describe(SESSION))
      return served
    },
  }
}
