import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { cutPower, lockOn, only, restartAll, watch } from '../support/sim.js'

async function holding(cluster, options) {
  const host = cluster.newHost()
  const client = await cluster.connect(options, host)
  return { host, client, grant: await cluster.await(client.lock('a').acquire()) }
}

t.test('a leader that thaws after a TTL ends no lease that its successor has renewed', async (t) => {
  const cluster = new SimCluster()
  const frozen = await cluster.elected()
  const { grant } = await holding(cluster, { ttl: '2s' })
  frozen.run.process.pause()
  await cluster.run(6000)
  frozen.run.process.resume()
  await cluster.run(6000)
  t.notOk(grant.signal.aborted)
  t.match(lockOn(frozen, 'a'), { holders: 1 })
})

t.test('a leader that is cut off confirms no renewal, and its holder stops before the lock moves on', async (t) => {
  const cluster = new SimCluster()
  const cutOff = await cluster.elected()
  const { grant } = await holding(cluster, only(cutOff, { ttl: '2s' }))
  const { signal } = grant
  const rival = await cluster.connect(only(cluster.followers[0]))
  cluster.network.isolate(cutOff.id)
  const next = watch(rival.lock('a').acquire())
  await cluster.until(() => signal.aborted)
  t.equal(signal.reason.code, 'LEASE_LOST')
  t.match(lockOn(cluster.leader, 'a'), { holders: 1, waiters: 1 })
  await cluster.await(next.settled)
  t.ok(next.value.fence > grant.fence)
})

/** Simulated milliseconds from the last entry before a holder's death until its lock is free. */
async function timeToFree(churn) {
  const cluster = new SimCluster()
  await cluster.elected()
  const began = cluster.now
  const { host } = await holding(cluster, { ttl: '5s' })
  host.crash()
  let rounds = 0
  for (; lockOn(await cluster.elected(), 'a'); rounds++) {
    const next = cluster.now + 1500
    await cluster.until(() => cluster.now >= next || !lockOn(cluster.leader, 'a'))
    if (lockOn(cluster.leader, 'a')) churn(cluster)
  }
  return { elapsed: cluster.now - began, churns: rounds - 1 }
}

t.test("a dead holder's lease ends at its TTL, though the leader changes more often than that", async (t) => {
  const { elapsed, churns } = await timeToFree((cluster) => cluster.leader.restart())
  t.equal(churns, 3)
  t.ok(elapsed >= 5000 && elapsed < 5100, `${elapsed} ms`)
})

t.test('each restart of the whole cluster delays that by at most a second', async (t) => {
  const { elapsed, churns } = await timeToFree((cluster) => {
    cutPower(cluster)
    restartAll(cluster)
  })
  t.ok(churns >= 3)
  t.ok(elapsed >= 5000 && elapsed < 5000 + 1000 * churns, `${elapsed} ms over ${churns} restarts`)
})

t.test('an expiry whose entry is lost with its leader is made again', async (t) => {
  const cluster = new SimCluster()
  const first = await cluster.elected()
  const { host } = await holding(cluster, { ttl: '2s' })
  host.crash()
  const due = first.replica.machine.nextDue
  cluster.network.drop(({ from, message }) => from === first.id && message.entries?.some(({ stamp }) => stamp >= due))
  await cluster.until(() => first.replica.raft.log.last.stamp >= due)
  first.crash()
  t.ok(cluster.nodes.every((node) => lockOn(node, 'a')))
  t.equal(lockOn(await cluster.elected(), 'a'), undefined)
})

t.test('a holder that is paused past its TTL learns of it on waking, and has the lower fence', async (t) => {
  const cluster = new SimCluster()
  const { host, client, grant } = await holding(cluster, { ttl: '2s' })
  host.clock.pause()
  const next = await cluster.await((await cluster.connect()).lock('a').acquire())
  t.ok(next.fence > grant.fence)
  t.ok(grant.signal.aborted, 'before any of its timers has run')
  host.clock.resume()
  t.equal(await grant.release(), false)
  await cluster.run(100)
  t.match(await cluster.await(client.getSession('lock/a')), { holders: [{ fence: next.fence }] })
  t.ok(await cluster.await(client.lock('b').acquire()), 'it takes a new lease by itself')
})

t.test('a client counts its lease from when it sent a renewal, however late the answer comes', async (t) => {
  const cluster = new SimCluster({ size: 1, electionTimeoutMs: 1000 })
  const { host, grant } = await holding(cluster, { ttl: '4s' })
  const { signal } = grant
  const [node] = cluster.nodes
  let sentAt
  host.drops = ({ toClient, text }) => {
    if (toClient || !text.includes('"renew"')) return false
    if (sentAt !== undefined) return true
    sentAt = cluster.now
    node.disk.hold()
    host.clock.after(2000, () => node.disk.release())
    return false
  }
  await cluster.until(() => signal.aborted)
  t.equal(Math.round((cluster.now - sentAt) / 100), 36)
  t.match(lockOn(node, 'a'), { holders: 1 })
})

t.test('a grant that reaches a paused waiter after its lease has ended is never handed to it', async (t) => {
  const cluster = new SimCluster()
  const { grant } = await holding(cluster)
  const host = cluster.newHost()
  const waiter = watch((await cluster.connect({ ttl: '2s' }, host)).lock('a').acquire())
  await cluster.run(100)
  host.clock.pause()
  await cluster.await(grant.release())
  await cluster.until(() => !lockOn(cluster.leader, 'a'))
  host.clock.resume()
  await cluster.await(waiter.settled)
  t.equal(waiter.code, 'LEASE_LOST')
})

t.test('a waiter whose 5 s lease runs out behind a holder with 20 s gets an error and no grant', async (t) => {
  const cluster = new SimCluster()
  const { grant } = await holding(cluster, { ttl: '20s' })
  const host = cluster.newHost()
  const waiter = watch((await cluster.connect({ ttl: '5s' }, host)).lock('a').acquire())
  await cluster.until(() => lockOn(cluster.leader, 'a').waiters === 1)
  await cluster.run(10)
  host.drops = ({ text }) => text.includes('"renew"')
  await cluster.until(() => lockOn(cluster.leader, 'a').waiters === 0)
  t.equal(waiter.code, 'LEASE_LOST')
  await cluster.await(grant.release())
  t.equal(lockOn(cluster.leader, 'a'), undefined)
})

t.test('an idle client keeps its grant for many TTLs', async (t) => {
  const cluster = new SimCluster()
  const { grant } = await holding(cluster, { ttl: '1s' })
  await cluster.run(20_000)
  t.equal(await cluster.await(grant.release()), true)
})

for (const [onAbort, left] of Object.entries({
  rollback: { marking: { stock: 1, done: 0 }, parked: [] },
  finish: { marking: { stock: 0, done: 1 }, parked: [] },
  park: { marking: { stock: 0, done: 0 }, parked: [true] },
})) {
  t.test(`a wait that fails with LEASE_LOST may have been granted unseen, and ends by ${onAbort}`, async (t) => {
    const cluster = new SimCluster()
    const client = await cluster.connect()
    const actions = { shut: { hold: 'gate' }, job: { need: 'gate', take: 'stock', give: 'done', onAbort } }
    await cluster.await(client.createSession('s', { protocol: 'p', places: { gate: 1, stock: 1, done: 0 }, actions }))
    const shut = await cluster.await(client.action('s', 'shut').acquire())
    const host = cluster.newHost()
    const waiter = watch((await cluster.connect({ ttl: '2s' }, host)).action('s', 'job').acquire())
    await cluster.run(100)
    host.drops = () => true
    await cluster.await(shut.release())
    await cluster.run(4000)
    t.equal(waiter.code, 'LEASE_LOST')
    const { marking, holders } = await cluster.await(client.getSession('s'))
    t.same({ marking: { stock: marking.stock, done: marking.done }, parked: holders.map(({ parked }) => parked) }, left)
  })
}
