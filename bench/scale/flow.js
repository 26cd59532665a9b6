// Measures what a rate and a fair key add to the cost of a grant. One cluster has a semaphore for each case, each with
// the same number of waiters, and the cases are measured in turn, so that noise affects them alike.
import { median, spread, times } from '../support/figures.js'
import { measureLoop } from '../support/loop.js'
import { withCluster } from './setup.js'

const WAITERS = 10_000
const PERMITS = 64
const WARM_SECONDS = 5
const TURNS = 5
const TURN_SECONDS = 1.5
/** The limit is never reached, so that the measurement shows the rate's cost and not its delay. */
const RATE = { limit: 1_000_000, per: '10s' }

const CASES = [
  { name: 'plain', keys: 0 },
  { name: 'a rate and 1,000 keys', keys: 1000 },
  { name: 'a rate and 10,000 keys', keys: 10_000 },
]

/** Fills a case's queue. Each of the returned steps releases one grant, whose holder then joins the queue again. */
async function fillQueue(clients, { name, keys }) {
  const [granted, idleSteps] = [[], []]
  async function join(waiter) {
    const client = clients[waiter % clients.length]
    const semaphore = client.semaphore(name, { permits: PERMITS })
    const asked = keys
      ? client.all([semaphore, client.rate(name, RATE)]).acquire({ fair: `key-${waiter % keys}` })
      : semaphore.acquire()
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
    const queues = []
    for (const one of CASES) {
      const steps = await fillQueue(clients, one)
      await measureLoop(servers, steps, WARM_SECONDS)
      queues.push({ steps, costs: [] })
    }
    for (let turn = 0; turn < TURNS; turn++) {
      for (const { steps, costs } of queues) costs.push((await measureLoop(servers, steps, TURN_SECONDS)).nodesCpu)
    }
    const [plain, few, many] = queues.map(({ costs }) => costs)
    const ratio = (above, below) => median(above.map((cost, turn) => cost / below[turn])).toFixed(2)
    return [
      ...CASES.map(({ name }, at) => [`µs of the nodes' CPU for a grant: ${name}`, spread(queues[at].costs)]),
      ['a rate and 1,000 keys over plain', ratio(few, plain)],
      ['10,000 keys over 1,000', ratio(many, few)],
    ]
  })
