import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { LeaseKeeper } from '#src/client/lease/keeper.js'
import { connectToCounter, totalOn, watch } from '../support/sim.js'

const THREAD_START_MS = 2000

/** A client with a TTL of 1 s on `main`, whose renewal thread is the process `thread`, and a rival for its locks. */
async function start(options, seed = 1) {
  const cluster = new SimCluster({ seed })
  await cluster.elected()
  const [main, thread] = [cluster.newHost(), cluster.newHost()]
  const dials = { main: 0, thread: 0 }
  const counted = (who, dial) => (endpoint, events) => {
    dials[who]++
    return dial(endpoint, events)
  }
  main.dial = counted('main', main.dial)
  const post = (duty) => {
    const recalls = []
    const means = {
      clock: thread.clock,
      dial: counted('thread', thread.dial),
      forwardRecall: (one) => recalls.push(one),
    }
    void started.then(() => thread.clock.input(1, () => new LeaseKeeper(duty, means)))
    // Closing tells the thread nothing here, as if that message were slow.
    return { takeRecall: () => recalls.shift(), close: () => undefined }
  }
  const started = new Promise((resolve) => thread.clock.after(THREAD_START_MS, resolve))
  main.startKeeper = () => ({ started, post })
  const { client, add } = await connectToCounter(cluster, { ttl: '1s', ...options }, main)
  const rival = await cluster.connect()
  const call = (promise) => cluster.await(promise)
  return {
    ...{ cluster, main, thread, dials, client, add, rival, call },
    hold: (name = 'a') => call(client.lock(name).acquire()),
    isFree: async () => (await call(rival.lock('a').tryAcquire())) !== undefined,
    revoke: ({ fence }, name = 'a') => call(rival.releaseGrant(`lock/${name}`, { fence, as: 'rollback' })),
    /** On return the client runs again, but has had no turn yet. */
    async stall(ms) {
      main.clock.pause()
      await cluster.run(ms)
      main.clock.resume()
    },
  }
}

t.test('the thread has a connection only while renewals are overdue', async (t) => {
  const { cluster, thread, dials, hold, stall, call } = await start()
  const grant = await hold()
  await cluster.run(5000)
  t.equal(dials.thread, 0)
  await stall(3000)
  t.equal(dials.thread, 1)
  t.notOk(grant.signal.aborted)
  await cluster.run(1000)
  let frames = 0
  thread.drops = () => void frames++
  await cluster.run(5000)
  t.equal(frames, 0)
  t.ok(await call(grant.release()))
})

t.test('a stall from the first grant keeps it, whenever the leader dies', async (t) => {
  for (let killAt = 0; killAt <= 1000; killAt += 125) {
    const { cluster, main, hold, stall, call } = await start({}, killAt + 1)
    const grant = await hold()
    main.clock.pause()
    await cluster.run(killAt)
    cluster.leader.crash()
    await stall(3000)
    t.ok(await call(grant.release()), `killed after ${killAt} ms`)
  }
})

t.test('a loop that turns only once in each long stall keeps its grant', async (t) => {
  const { cluster, hold, stall, call } = await start({ maxStall: '2s' })
  const grant = await hold()
  for (let turn = 0; turn < 10; turn++) {
    await stall(800)
    await cluster.run(0)
  }
  t.ok(await call(grant.release()))
})

t.test('a stall of maxStall keeps the lease, and one of a TTL more loses it', async (t) => {
  const { cluster, hold, stall, isFree } = await start({ maxStall: '5s' })
  const grant = await hold()
  await stall(5000)
  t.notOk(grant.signal.aborted)
  await cluster.run(100)
  await stall(6000)
  t.equal(grant.signal.reason.code, 'LEASE_LOST')
  t.ok(await isFree())
})

t.test('maxStall: 0 does without the thread, and a bad one is refused', async (t) => {
  const { cluster, dials, hold, stall } = await start({ maxStall: 0 })
  const grant = await hold()
  await stall(1000)
  t.same([grant.signal.aborted, dials.thread], [true, 0])
  await t.rejects(cluster.connect({ maxStall: 'long' }), { code: 'INVALID', message: /^maxStall: / })
})

t.test('a process that was stopped is told on waking, and its thread renews nothing', async (t) => {
  const { cluster, thread, dials, hold, stall } = await start()
  const grant = await hold()
  thread.clock.pause()
  await stall(950)
  thread.clock.resume()
  t.equal(await grant.release(), false)
  await cluster.run(2000)
  t.equal(dials.thread, 0)
})

t.test('an answer that reaches the thread after the deadline extends nothing', async (t) => {
  const { cluster, main, thread, hold } = await start()
  const grant = await hold()
  main.clock.pause()
  await cluster.until(() => {
    thread.drops = ({ text }) => void (text.includes('"renewed"') && thread.clock.pause())
    return !thread.clock.running
  })
  await cluster.run(600)
  thread.drops = () => false
  thread.clock.resume()
  await cluster.run(10)
  t.equal(grant.signal.reason?.code, 'LEASE_LOST')
})

t.test('the thread stops renewing a lease that its client has given up', async (t) => {
  const { cluster, main, thread, client, hold, stall, isFree } = await start()
  await hold()
  await stall(2000)
  main.drops = () => true
  let renewals = 0
  thread.drops = ({ text }) => void (text.includes('"renew"') && renewals++)
  void client.close()
  await cluster.run(1100)
  t.equal(renewals, 0)
  t.ok(await isFree())
})

t.test('a grant revoked in a stall is lost before its tokens move, and the others stay', async (t) => {
  const { cluster, main, rival, hold, revoke } = await start()
  const [first, second, kept] = [await hold('a'), await hold('b'), await hold('c')]
  let secondAsSeenByFirst
  first.signal.addEventListener('abort', () => (secondAsSeenByFirst = second.signal.aborted))
  const heir = watch(rival.lock('a').acquire())
  main.clock.pause()
  await cluster.run(2000)
  await Promise.all([revoke(first), revoke(second, 'b')])
  await cluster.until(() => heir.state === 'resolved')
  t.equal(first.signal.reason?.code, 'REVOKED')
  t.equal(secondAsSeenByFirst, true)
  await cluster.run(3000)
  t.notOk(kept.signal.aborted)
})

t.test('the deadline never counts a renewal that came after a revocation', async (t) => {
  const { cluster, main, hold, revoke, stall } = await start()
  const grant = await hold()
  const reports = []
  const stop = grant.watchDeadline((at) => reports.push(at))
  grant.signal.addEventListener('abort', stop)
  main.clock.pause()
  main.drops = ({ text }) => text.includes('"recalled"')
  await revoke(grant)
  await stall(3000)
  await cluster.run(100)
  t.equal(reports.length, 1)
})

t.test('calls outlast a stall longer than retryFor, sent or not, and the node is kept', async (t) => {
  const { cluster, main, dials, client, add, stall } = await start({ retryFor: '3s' })
  const dialled = dials.main
  const unblock = main.block((_, toClient) => toClient)
  const sent = [add.fire(), client.listSessions(), client.status()].map(watch)
  await cluster.run(10)
  const unsent = watch(add.fire())
  await stall(5000)
  unblock()
  await cluster.run(1000)
  t.same(new Set([...sent, unsent].map(({ state }) => state)), new Set(['resolved']))
  t.equal(totalOn(cluster.leader), 2)
  t.equal(sent[2].value.leader, `n${cluster.leader.id}`)
  t.equal(dials.main - dialled, cluster.nodes.length, 'only status has dialled')
})

t.test('a call that a lost lease never sent is made under the next', async (t) => {
  const { add, stall, call } = await start({ retryFor: '1s', maxStall: 0 })
  const fired = add.fire()
  await stall(5000)
  t.match(await call(fired), { fence: Number })
})

t.test('without a quorum, calls still fail in a loop that stalls again and again', async (t) => {
  const { cluster, add, stall } = await start({ ttl: '60s', retryFor: '1s' })
  for (const node of cluster.nodes) node.crash()
  const fired = watch(add.fire())
  for (let turn = 0; turn < 10; turn++) {
    await stall(500)
    await cluster.run(0)
  }
  t.equal(fired.state, 'rejected')
})

t.test('a grant that came in a stall is taken, and a timeout counts the stall', async (t) => {
  const { cluster, main, client, rival, call, stall } = await start()
  const [freed] = [await call(rival.lock('a').acquire()), await call(rival.lock('b').acquire())]
  const [granted, refused] = ['a', 'b'].map((name) => watch(client.lock(name).acquire({ timeout: '2s' })))
  await cluster.run(100)
  main.clock.pause()
  await cluster.run(3000)
  await call(freed.release())
  await stall(100)
  await cluster.run(100)
  t.same([granted.state, refused.code], ['resolved', 'TIMEOUT'])
  t.ok(await call(granted.value.release()))
})
