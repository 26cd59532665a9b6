import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { clientOf, clientProcess, startCluster } from '../support/real.js'
import { watch } from '../support/sim.js'
import { sessionOf, untilWaiting } from '../support/waits.js'

const cluster = await startCluster(t)
const clients = (t, count) =>
  Promise.all(Array.from({ length: count }, () => clientOf(t, cluster.endpoints, { ttl: '60s' })))
t.jobs = 10

t.test('a wait cancelled before, during or just after its grant leaves nothing behind', async (t) => {
  const [holder, waiter] = await clients(t, 2)
  const reason = new Error('no longer wanted')
  const MOMENTS = {
    'before it is sent': async (cancel) => cancel(),
    'on its way': (cancel) => nextTurn().then(cancel),
    'in the queue': (cancel, name) => untilWaiting(holder, name, 1).then(cancel),
    // One client's commands are applied in order, so the grant is made and the cancel finds it.
    'behind the release that grants it': async (cancel, name, held) => {
      await untilWaiting(holder, name, 1)
      const released = held.release()
      cancel()
      await released
    },
  }
  for (const [moment, interrupt] of Object.entries(MOMENTS)) {
    const held = await waiter.lock(moment).acquire()
    const controller = new AbortController()
    const wait = watch(waiter.lock(moment).acquire({ signal: controller.signal }))
    await interrupt(() => controller.abort(reason), `lock/${moment}`, held)
    t.equal((await wait.settled).error, reason, moment)
    await held.release()
    t.equal(await sessionOf(holder, `lock/${moment}`), undefined, moment)
  }

  for (let round = 0; round < 30; round++) {
    const held = await holder.lock('raced').acquire()
    const controller = new AbortController()
    const options = round % 2 ? { timeout: 1 + (round % 7) } : { signal: controller.signal }
    const wait = watch(waiter.lock('raced').acquire(options))
    await Promise.all([sleep(round % 3).then(held.release), sleep(round % 5).then(() => controller.abort(reason))])
    const { value: grant, error, code } = await wait.settled
    t.ok(grant ? await grant.release() : error === reason || code === 'TIMEOUT', error?.message)
    t.equal(await sessionOf(holder, 'lock/raced'), undefined)
  }

  const controller = new AbortController()
  const grant = await waiter.lock('granted').acquire({ signal: controller.signal })
  controller.abort(reason)
  t.equal(await holder.lock('granted').tryAcquire(), undefined, 'a grant that was delivered is its holder’s to end')
  t.equal(await grant.release(), true)
  t.equal(await sessionOf(holder, 'lock/granted'), undefined)
})

t.test('a waiter whose lease ended is never granted', async (t) => {
  const [holder, next] = await clients(t, 2)
  const held = await holder.lock('lapsed').acquire()
  const stopped = clientProcess(t, 'lock', cluster, 'lapsed')
  await untilWaiting(holder, 'lock/lapsed', 1)
  stopped.process.kill('SIGSTOP')
  await untilWaiting(holder, 'lock/lapsed', 0)
  const started = []
  holder.watchSession('lock/lapsed', (event) => event.type === 'started' && started.push(event.fence))
  await eventually(() => started.length > 0)
  const waiting = next.lock('lapsed').acquire()
  await held.release()
  const grant = await waiting
  // A watcher that is changing nodes would miss a grant that began and ended meanwhile.
  await eventually(() => started.includes(grant.fence))
  await grant.release()
  stopped.process.kill('SIGCONT')
  t.match(await stopped.result(), { status: 0, stdout: /^(LEASE_LOST|OUTCOME_UNKNOWN)\n$/ })
  t.equal(await sessionOf(holder, 'lock/lapsed'), undefined)
  t.same(started, [held.fence, grant.fence])
})

t.test('a request for every permit is served amid a stream of small ones', async (t) => {
  const [large, ...small] = await clients(t, 7)
  const pool = (client) => client.semaphore('stream', { permits: 4 })
  let [inUse, most, served, streaming] = [0, 0, 0, true]
  const use = (count) => async () => {
    most = Math.max(most, (inUse += count))
    await sleep(5)
    inUse -= count
    served++
  }
  const streams = small.map(async (client) => {
    while (streaming) await pool(client).run(use(1))
  })
  try {
    for (let round = 0; round < 5; round++) {
      const goal = served + 12
      await eventually(() => served > goal)
      await pool(large).run(use(4), { count: 4, timeout: '60s' })
    }
  } finally {
    streaming = false
    await Promise.all(streams)
  }
  t.equal(most, 4)
})

t.test('{a, b} against {b, a} never deadlocks', async (t) => {
  const orders = ['ab', 'ba', 'ab', 'ba', 'a', 'b']
  const held = new Set()
  const clashes = []
  const contend = async (client, at) => {
    const names = [...orders[at]]
    const work = async ({ fence }) => {
      if (names.some((name) => held.has(name))) clashes.push(fence)
      for (const name of names) held.add(name)
      await nextTurn()
      for (const name of names) held.delete(name)
    }
    const both = client.all(names.map((name) => client.lock(name)))
    for (let round = 0; round < 20; round++) await both.run(work, { timeout: '60s' })
  }
  await Promise.all((await clients(t, orders.length)).map(contend))
  t.same(clashes, [])
})

t.test('with 3 holding and 2 waiting, limits of 1, 0 and 5 evict nobody and lose no permit', async (t) => {
  const [operator, ...users] = await clients(t, 6)
  const name = 'semaphore/resized'
  const pool = (client) => client.semaphore('resized', { permits: 3 })
  const grants = await Promise.all(users.slice(0, 3).map((client) => pool(client).acquire()))
  const waits = users.slice(3).map((client) => pool(client).acquire())
  await untilWaiting(operator, name, 2)
  const after = async (permits) => {
    await operator.setParams(name, { permits })
    const { marking, holders, waiters } = await operator.getSession(name)
    return { free: marking.free, holders: holders.filter(({ revoked }) => !revoked).length, waiters: waiters.length }
  }
  t.same(await after(1), { free: -2, holders: 3, waiters: 2 })
  t.same(await after(0), { free: -3, holders: 3, waiters: 2 })
  t.same(await after(5), { free: 0, holders: 5, waiters: 0 })
  grants.push(...(await Promise.all(waits)))
  t.same(await Promise.all(grants.map((grant) => grant.release())), Array(5).fill(true))
  t.ok(await pool(operator).tryAcquire({ count: 5 }))
  t.equal(await pool(users[0]).tryAcquire(), undefined)
})

const gate = (client, name) => client.barrier(name, { parties: 2 })
/** Each arrives, and is gone when it returns. */
const DEPARTURES = {
  'timed out': (t, name, client) => t.rejects(gate(client, name).wait({ timeout: 50 }), { code: 'TIMEOUT' }),
  async 'was cancelled'(t, name, client) {
    const controller = new AbortController()
    const wait = watch(gate(client, name).wait({ signal: controller.signal }))
    await untilWaiting(client, `barrier/${name}`, 1)
    controller.abort()
    t.equal((await wait.settled).error, controller.signal.reason)
  },
  async 'closed its client'(t, name, client) {
    const wait = watch(gate(client, name).wait())
    await untilWaiting(client, `barrier/${name}`, 1)
    await client.close()
    t.equal((await wait.settled).code, 'CLOSED')
  },
  async 'was killed a TTL ago'(t, name, client) {
    const child = clientProcess(t, 'barrier', cluster, name)
    await untilWaiting(client, `barrier/${name}`, 1)
    await child.stop('SIGKILL')
    await untilWaiting(client, `barrier/${name}`, 0)
  },
  async 'passed in the last round'(t, name, client) {
    await Promise.all([gate(client, name).wait(), gate(client, name).wait()])
  },
}

for (const [name, depart] of Object.entries(DEPARTURES)) {
  t.test(`a barrier does not count an arrival that ${name}`, async (t) => {
    const [gone, first, second] = await clients(t, 3)
    await depart(t, name, gone)
    const early = watch(gate(first, name).wait())
    await untilWaiting(first, `barrier/${name}`, 1)
    t.equal(early.state, 'pending')
    await gate(second, name).wait({ timeout: '60s' })
    t.equal((await early.settled).state, 'resolved')
    t.equal(await sessionOf(first, `barrier/${name}`), undefined)
  })
}

t.test('five arrivals at a barrier of two make two rounds, and the last one waits', async (t) => {
  const [client] = await clients(t, 1)
  const waits = Array.from({ length: 5 }, () => watch(gate(client, 'rounds').wait()))
  await Promise.all(waits.slice(0, 4).map(({ settled }) => settled))
  await untilWaiting(client, 'barrier/rounds', 1)
  t.same(
    waits.map(({ state }) => state),
    [...Array(4).fill('resolved'), 'pending'],
  )
})
