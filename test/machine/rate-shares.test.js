// Shares of a rate among tenants that each have a small semaphore of their own as well.
import assert from 'node:assert/strict'
import t from 'tap'
import { rate, semaphore } from '../support/machine-driver.js'
import { times, WaiterLoad } from '../support/waiter-load.js'

const WEIGHTS = { free: 1, paid: 4 }
const WINDOWS = 8

/**
 * Runs workers that ask again as soon as they have released, on a machine that gets an entry `lateMs` after it asks
 * for one. Returns each key's number of grants, and the part of the rate that was used.
 * `holdMs` and `workers` may be a number, or an object with a number for each key.
 */
function run(setup) {
  const { limit = 50, per = 1000, permits = 2, workers = 30, holdMs = 10, clients = 1, lateMs = 0 } = setup
  const { costOf = () => 1, charge, others = [], countFromMs = 0 } = setup
  const load = new WaiterLoad()
  const pool = times(clients, () => load.client())
  const [asked, grants, running] = [new Map(), [], []]
  function ask(key) {
    const [client, cost] = [load.prng.pick(pool), costOf(load)]
    asked.set(`${client.lease} ${client.seq}`, { key, cost: charge ?? cost })
    const targets = [semaphore(key, permits), ...others, rate('api', limit, per, cost)]
    load.ask(targets, client, { fair: { key, weight: WEIGHTS[key] } })
  }
  load.do({ type: 'pause-rate', name: 'api', ms: per })
  for (const key of Object.keys(WEIGHTS)) times(workers[key] ?? workers, () => ask(key))
  while (load.now < (1 + WINDOWS) * per) {
    for (const { client, request } of load.held.splice(0)) {
      const { key, cost } = asked.get(`${client.lease} ${request}`)
      grants.push({ key, cost, at: load.now - per })
      running.push({ key, client, request, until: load.now + (holdMs[key] ?? holdMs) })
    }
    running.sort((a, b) => a.until - b.until)
    load.elapse(Math.min(running[0]?.until ?? Infinity, load.machine.nextDue + lateMs) - load.now)
    while (running[0]?.until <= load.now) {
      const { key, client, request } = running.shift()
      load.do(
        { type: 'end', request, as: 'finish', ...(charge && { charges: [{ rate: 'api', cost: charge }] }) },
        client,
      )
      ask(key)
    }
  }
  const spentIn = (from, to) => grants.reduce((sum, { at, cost }) => sum + (at >= from && at < to ? cost : 0), 0)
  for (const { at } of grants) assert(spentIn(at, at + per) <= limit, `the window from ${at} ms is within the limit`)
  const [paid, free] = ['paid', 'free'].map(
    (key) => grants.filter((grant) => grant.key === key && grant.at >= countFromMs).length,
  )
  return { paid, free, use: spentIn(0, WINDOWS * per) / (WINDOWS * limit) }
}

const CAN_USE_ITS_SHARE = {
  'two permits': {},
  'ten permits': { permits: 10 },
  'sixteen permits': { permits: 16 },
  'one permit': { permits: 1 },
  'holds that leave the heavy key almost no slack': { holdMs: 48 },
  'ten permits and long holds': { permits: 10, holdMs: 230 },
  // So few waiters show that the rate is contended only when its first window is nearly used up.
  'few workers': { workers: 4, holdMs: 30, countFromMs: 1000 },
  'many clients': { clients: 30 },
  'a shared semaphore and a second rate': { others: [semaphore('jobs', 20), rate('other', 100, 1000)] },
  'a rate of tokens': { limit: 20_000, costOf: (load) => 600 + load.below(600) },
  'estimates that are mostly refunded': { limit: 20_000, costOf: () => 1200, charge: 400 },
  'a small limit': { limit: 5, holdMs: 400 },
  'a long period': { per: 3_600_000, holdMs: 30_000 },
  'late timers': { lateMs: 8 },
}

for (const [name, setup] of Object.entries(CAN_USE_ITS_SHARE)) {
  t.test(`weights of 4 and 1 share a rate within 5%: ${name}`, async (t) => {
    const { paid, free, use } = run(setup)
    t.ok(Math.abs(paid / free / 4 - 1) <= 0.05, `${paid} grants against ${free}`)
    t.ok(use >= 0.9, `${use} of the rate is used`)
  })
}

const CANNOT_USE_ITS_SHARE = {
  'slow holders': { holdMs: { paid: 200, free: 10 } },
  'holders that never release': { holdMs: { paid: 60_000, free: 10 } },
  'slow holders of the light key': { holdMs: { paid: 10, free: 900 } },
  'slow holders and few workers': { holdMs: { paid: 700, free: 10 }, workers: 4 },
  // An estimate is spent until its holder releases, so larger ones would leave a tenth unused with or without claims.
  'slow holders and refunds': { holdMs: { paid: 500, free: 10 }, limit: 20_000, costOf: () => 600, charge: 200 },
  'slow holders and late timers': { holdMs: { paid: 500, free: 1 }, limit: 300, lateMs: 20 },
}

for (const [name, setup] of Object.entries(CANNOT_USE_ITS_SHARE)) {
  t.test(`a key that cannot use its share does not waste the rate: ${name}`, async (t) => {
    const { use } = run(setup)
    t.ok(use >= 0.9, `${use} of the rate is used`)
  })
}

t.test('a rate that has enough for all its waiters keeps nothing for a blocked key', async (t) => {
  const load = new WaiterLoad()
  const ask = (key) => load.ask([semaphore(key, 1), rate('api', 50, 1000)], undefined, { fair: { key, weight: 1 } })
  times(3, () => ask('blocked'))
  t.same(new Set(times(20, (at) => ask(`key-${at}`).status)), new Set(['granted']))
})
