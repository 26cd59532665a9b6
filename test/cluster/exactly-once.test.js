import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { connectToCounter, lockOn, only, totalOn, watch } from '../support/sim.js'

t.test('a call whose reply is lost takes effect once, across a new leader and a snapshot', async (t) => {
  const cluster = new SimCluster({ checkpointEntries: 4 })
  const first = await cluster.elected()
  const [laggard] = cluster.followers
  const host = cluster.newHost()
  const { client, add } = await connectToCounter(cluster, { ttl: '60s', retryFor: '60s' }, host)
  const other = await cluster.connect()
  laggard.crash()

  host.drops = ({ toClient }) => toClient
  const calls = [watch(add.fire()), watch(client.lock('a').acquire())]
  await cluster.until(() => lockOn(first, 'a'))
  host.drops = () => true
  const { fence } = first.replica.machine.views.describe('lock/a').holders[0]
  for (let call = 0; call < 20; call++) await cluster.await(other.lock('b').run(() => undefined))
  laggard.restart()
  await cluster.converged()
  t.ok(laggard.log.includes('installing a snapshot'))
  first.replica.transferLeadership(laggard.id)
  t.equal(await cluster.elected(first), laggard)
  first.crash()

  host.drops = ({ node }) => node !== laggard
  await cluster.until(() => calls.every(({ state }) => state !== 'pending'))
  t.match(calls, [{ value: { fence: fence - 1 } }, { value: { fence } }])
  t.equal(totalOn(laggard), 1)
  t.match(lockOn(laggard, 'a'), { holders: 1, waiters: 0 })
})

t.test("a deposed leader's pending calls are not answered by the commands that take their indexes", async (t) => {
  const cluster = new SimCluster()
  const deposed = await cluster.elected()
  const stranded = await connectToCounter(cluster, only(deposed))
  const other = await connectToCounter(cluster, only(cluster.followers[0]))
  const heal = cluster.network.isolate(deposed.id)
  const pending = watch(stranded.client.lock('a').tryAcquire())
  await cluster.run(10)
  const { index, term } = deposed.replica.raft.log.last
  const winner = await cluster.await(other.client.lock('a').tryAcquire())
  t.ok(winner)
  t.equal(pending.state, 'pending')

  heal()
  await cluster.await(pending.settled)
  t.ok(deposed.replica.raft.log.termAt(index) > term)
  t.match(pending, { state: 'resolved' })
  t.equal(pending.value, undefined)
})

t.test('without a quorum, a call that was sent is OUTCOME_UNKNOWN, and one that was not is UNAVAILABLE', async (t) => {
  const cluster = new SimCluster()
  const { add } = await connectToCounter(cluster, { ttl: '60s' })
  const { leader, followers } = cluster
  for (const node of followers) node.crash()
  const sent = watch(add.fire())
  await cluster.until(() => !cluster.leader)
  await cluster.run(10)
  const unsent = watch(add.fire())
  await cluster.await(unsent.settled)
  t.match([sent, unsent], [{ code: 'OUTCOME_UNKNOWN' }, { code: 'UNAVAILABLE' }])

  followers[0].restart()
  await cluster.await(add.fire())
  t.equal(totalOn(leader), 2, 'the unknown call did take effect, and the unavailable one never does')
})

t.test('a grant that lands after its caller was told OUTCOME_UNKNOWN is given back', async (t) => {
  const cluster = new SimCluster()
  const { client } = await connectToCounter(cluster, { ttl: '60s', retryFor: '2s' })
  const { followers } = cluster
  for (const node of followers) node.crash()
  await t.rejects(cluster.await(client.lock('a').acquire()), { code: 'OUTCOME_UNKNOWN' })
  followers[0].restart()
  await cluster.elected()
  t.equal((await cluster.await(client.lock('a').acquire(), 1000)).fence, 2)
})

t.test('waiters keep their places, and hear of their grants, through a change of leader each', async (t) => {
  const cluster = new SimCluster()
  await cluster.elected()
  const order = []
  const releases = []
  for (let number = 0; number < 4; number++) {
    const client = await cluster.connect()
    watch(client.lock('a').run(() => new Promise((release) => order.push(number) && releases.push(release))))
    await cluster.run(50)
  }
  for (let turn = 0; turn < 3; turn++) {
    releases[turn]()
    await cluster.run(turn / 2)
    cluster.leader.restart()
    await cluster.until(() => order.length === turn + 2)
  }
  t.same(order, [0, 1, 2, 3])
})

t.test('a read at a node that is behind or deposed never shows the past', async (t) => {
  const cluster = new SimCluster()
  const deposed = await cluster.elected()
  const reader = await connectToCounter(cluster, only(deposed))
  const writer = await connectToCounter(cluster, only(cluster.followers[0]))
  deposed.run.process.pause()
  const heal = cluster.network.isolate(deposed.id)
  await cluster.await(writer.add.fire())
  const read = watch(reader.client.getSession('counter'))
  deposed.run.process.resume()
  await cluster.run(1000)
  t.equal(read.state, 'pending')
  heal()
  await cluster.await(read.settled)
  t.same(read.value.marking, { total: 1 })
})

t.test('a hand-over under load loses and repeats no call', async (t) => {
  const cluster = new SimCluster()
  const { add } = await connectToCounter(cluster)
  const first = cluster.leader
  const work = Promise.all(
    Array.from({ length: 8 }, async () => {
      for (let call = 0; call < 25; call++) await add.fire()
    }),
  )
  await cluster.run(10)
  t.ok(first.replica.transferLeadership())
  await cluster.await(work, 300)
  t.not(cluster.leader, first)
  t.equal(totalOn(cluster.leader), 200)
})

t.test('more calls at once than a lease may have unanswered all take effect', async (t) => {
  const cluster = new SimCluster()
  const { add } = await connectToCounter(cluster)
  const results = Promise.all(Array.from({ length: 5000 }, () => add.fire()))
  await cluster.until(() => totalOn(cluster.leader) > 0)
  cluster.leader.crash()
  t.same(
    (await cluster.await(results)).map(({ fence }) => fence),
    Array.from({ length: 5000 }, (_, at) => at + 1),
  )
  t.equal(totalOn(cluster.leader), 5000)
})
