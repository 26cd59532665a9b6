// Clients spend from one rate under fair keys. At no moment may more than the limit be certain to count against it.
import { assert } from '../../../src/base/assert.js'
import { hostClock } from '../../../src/client/host-clock.js'
import type { Grant } from '../../../src/client/index.js'
import { HeldGrant } from '../../../src/client/sessions/grant.js'
import { atMoment, type Model } from '../../history/linearizability.js'
import { type Fields, numberIn, type Operation } from '../../history/operation.js'
import type { Step } from '../../history/search.js'
import type { Caller } from '../caller.js'
import type { StepContext, Workload } from './workload.js'

export const RATE = { limit: 10, per: 500 }
const COSTS = [1, 1, 2, 3]
const SHARES = [
  { key: 'paid', weight: 4 },
  { key: 'free', weight: 1 },
]

interface Window {
  spends: { cost: number; countsUntil: number }[]
}

/**
 * A grant is certain to count from when its caller has it until `countsUntil`. The library relies on that time when it
 * decides that a grant is not late. A pause of any process can only shorten the span, so it causes no false alarm.
 */
const windowModel: Model<Window> = {
  initial: { spends: [] },
  steps: (operations) => operations.filter(({ output }) => 'countsUntil' in output).map(spendStep),
}

function spendStep(operation: Operation): Step<Window> {
  const { input, output, return: at } = operation
  // A refund may come at any moment, so only the lower of the cost and the charge is certain.
  const cost = Math.min(numberIn(input, 'cost'), numberIn(input, 'charge'))
  return atMoment(at, operation, (window) => {
    const all = [...window.spends, { cost, countsUntil: numberIn(output, 'countsUntil') }]
    const spends = all.filter(({ countsUntil }) => countsUntil > at)
    const total = spends.reduce((sum, one) => sum + one.cost, 0)
    return total > RATE.limit
      ? `${total} tokens were spent within one period, and the limit is ${RATE.limit}`
      : { spends }
  })
}

function countsUntil(caller: Caller, grant: Grant): number {
  assert(grant instanceof HeldGrant && grant.spentAfter !== undefined, 'the grant has spent from a rate')
  // The history's clock is read first, so that a pause between the two readings makes the result too early.
  return Math.floor(caller.now() + (grant.spentAfter + RATE.per - hostClock.now()))
}

/** Spends `cost`, and then charges `charge`. Resolves to whether the request was granted. */
async function spend({ client, caller, random, epoch }: StepContext, cost: number, charge: number): Promise<boolean> {
  const key = `rate-${epoch}`
  const fair = SHARES[Math.floor(random() * SHARES.length)]
  let grant: Grant | undefined
  await caller.call(key, 'spend', { cost, charge }, async (): Promise<Fields> => {
    grant = await client.rate(key, { ...RATE, cost }).acquire({ fair, timeout: 4000 })
    return { fence: grant.fence, countsUntil: countsUntil(caller, grant) }
  })
  const held = grant
  if (!held) return false
  held.charge(key, charge)
  await caller.call(key, 'release', { fence: held.fence }, async () => ({ released: await held.release() }))
  return true
}

function spendSome(context: StepContext): Promise<boolean> {
  const cost = COSTS[Math.floor(context.random() * COSTS.length)] ?? 1
  const error = context.random() < 0.2 ? Math.sign(context.random() - 0.5) : 0
  return spend(context, cost, cost + error)
}

export const rate: Workload = {
  model: windowModel,
  tasks: [spendSome, spendSome],
  // The whole limit can be spent at once, which shows that every token has returned.
  verify: (context) => spend(context, RATE.limit, RATE.limit),
}
