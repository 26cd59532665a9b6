import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { LIMITS } from '#src/api/limits.js'

const names = (count) => Array.from({ length: count }, (_, at) => `lock-${at}`)

t.test('a change of leader costs nothing for grants that a client knows of', async (t) => {
  const cluster = new SimCluster()
  const leader = await cluster.elected()
  const client = await cluster.connect()
  const grants = await cluster.await(Promise.all(names(50).map((name) => client.lock(name).acquire())))
  const announcements = t.capture(cluster.reference, 'announce', cluster.reference.announce)
  leader.kill()
  await cluster.elected(leader)
  await cluster.run(15_000)
  t.equal(announcements().length, 0)
  t.ok(grants.every(({ signal }) => !signal.aborted))
})

t.test('a client that was cut off learns of every grant, with more waits than one renewal names', async (t) => {
  const cluster = new SimCluster({ restores: 0, hashes: 0 })
  await cluster.elected()
  const [holder, host] = [await cluster.connect(), cluster.newHost()]
  const waiter = await cluster.connect({ ttl: '1m' }, host)
  const all = names(LIMITS.resyncedWaits + 10)
  await cluster.await(Promise.all(all.map((name) => holder.lock(name).acquire())))
  const waits = Promise.all(all.map((name) => waiter.lock(name).acquire()))
  await cluster.run(500)
  const unblock = host.block(() => true)
  host.resetConnections()
  await cluster.await(holder.close())
  unblock()
  t.equal((await cluster.await(waits, 5000)).length, all.length)
})
