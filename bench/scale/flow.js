// Measures what a rate and a fair key add to the cost of a grant. One cluster has a semaphore for each case, each with
// the same number of waiters, and the cases are measured in turn, so that noise affects them alike.
import { spread, times } from '../support/figures.js'
import { costsInTurn, pairedRatio } from './in-turn.js'
import { withCluster } from './setup.js'

const WAITERS = 10_000
const PERMITS = 64
const TIMING = { warmSeconds: 5, turns: 5, turnSeconds: 1.5 }
/** The limit is never reached, so that the measurement shows the rate's cost and not its delay. */
const RATE = { limit: 1_000_000, per: '10s' }

const CASES = [
  { name: 'plain', keys: 0 },
  // This case shows how much of the difference comes from naming any second session.
  { name: 'two semaphores', keys: 0, hasSecond: true },
  { name: 'a rate and 1,000 keys', keys: 1000 },
  { name: 'a rate and 10,000 keys', keys: 10_000 },
]

/** Fills a case's queue. Each of the returned steps releases one grant, whose holder then joins the queue again. */
async function fillQueue(clients, { name, keys, hasSecond }) {
  const [granted, idleSteps] = [[], []]
  async function join(waiter) {
    const client = clients[waiter % clients.length]
    const semaphore = client.semaphore(name, { permits: PERMITS })
    const keyless = hasSecond ? client.all([semaphore, client.semaphore(`${name} 2`, { permits: WAITERS })]) : semaphore
    const asked = keys
      ? client.all([semaphore, client.rate(name, RATE)]).acquire({ fair: `key-${waiter % keys}` })
      : keyless.acquire()
    // The waits that are left at the end fail when their clients close.
    const grant = await asked.catch((error) => (error.code === 'CLOSED' ? undefined : Promise.reject(error)))
    if (!grant) return
    granted.push({ waiter, grant })
    idleSteps.shift()?.()
  }
  for (let waiter = 0; waiter < WAITERS; waiter++) {
    void join(waiter)
    // Calls take effect in order, so a release that has been answered shows that the earlier requests are queued.
    if (waiter % 100 === 99) await Promise.all(clients.map((client) => client.lock('pace').run(() => undefined)))
  }
  return times(PERMITS, () => async () => {
    while (granted.length === 0) await new Promise((resolve) => idleSteps.push(resolve))
    const { waiter, grant } = granted.shift()
    void join(waiter)
    await grant.release()
  })
}

export const flow = () =>
  withCluster(async ({ servers, clients }) => {
    const loads = CASES.map((one) => ({ servers, prepare: () => fillQueue(clients, one) }))
    const costs = await costsInTurn(loads, TIMING)
    const [plain, two, few, many] = costs
    return [
      ...CASES.map(({ name }, at) => [`µs of the nodes' CPU for a grant: ${name}`, spread(costs[at])]),
      ['a rate and 1,000 keys over plain', pairedRatio(few, plain)],
      ['a rate and 1,000 keys over two semaphores', pairedRatio(few, two)],
      ['10,000 keys over 1,000', pairedRatio(many, few)],
    ]
  })
