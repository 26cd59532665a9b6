// When the leader holds commands back, so that they share a log entry.
import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { connectToCounter, lockOn, only, watch } from '../support/sim.js'

const MAX_HOLD_MS = 5

async function withClients(count, diskMs = 0.5) {
  const cluster = new SimCluster()
  const leader = await cluster.elected()
  const clients = []
  for (let made = 0; made < count; made++) clients.push((await connectToCounter(cluster, only(leader))).client)
  cluster.latencyMs = () => 0.05
  cluster.diskLatencyMs = () => diskMs
  await cluster.run(100)
  const { log } = leader.replica.raft
  /** Returns how long a call takes, and how many entries are appended meanwhile. */
  async function measure(call) {
    const [began, index] = [cluster.now, log.last.index]
    await cluster.await(call())
    return { ms: cluster.now - began, entries: log.last.index - index }
  }
  return { cluster, leader, clients, measure }
}

t.test('a hand-off of a contended lock takes one entry and one sync, and clients keep their order', async (t) => {
  const { cluster, clients, measure } = await withClients(4)
  const holders = []
  async function contend(client, at) {
    for (let round = 0; round < 25; round++) {
      const grant = await client.lock('a').acquire()
      holders.push(at)
      await cluster.eventLoop.sleep(0.2)
      await grant.release()
    }
  }
  const { ms, entries } = await measure(() => Promise.all(clients.map(contend)))
  t.ok(entries < 105, `${entries} entries`)
  t.ok(ms < 100 * 1.3, `${ms} ms`)
  t.same(holders.slice(4), holders.slice(0, -4))
})

t.test('a request for a held lock joins the queue soon, although no release follows', async (t) => {
  const { cluster, leader, clients } = await withClients(2)
  await cluster.await(clients[0].lock('a').acquire())
  watch(clients[1].lock('a').acquire())
  await cluster.run(MAX_HOLD_MS + 2)
  t.equal(lockOn(leader, 'a').waiters, 1)
})

t.test('a call that can be answered now is not held back', async (t) => {
  const { cluster, clients, measure } = await withClients(2)
  const [one, two] = clients
  await cluster.await(one.lock('a').acquire({ owner: 'job' }))
  const calls = {
    'a write': () => two.action('counter', 'add').fire(),
    'a request for a free lock': () => two.lock('b').acquire(),
    'a try for a held lock': () => two.lock('a').tryAcquire(),
    'a takeover by its owner': () => two.lock('a').acquire({ owner: 'job' }),
  }
  for (const [name, call] of Object.entries(calls)) t.ok((await measure(call)).ms < 1, name)
})

t.test('a request is not held back once the release before it has been applied', async (t) => {
  const { cluster, clients, measure } = await withClients(2)
  const held = await cluster.await(clients[0].lock('a').acquire())
  watch(held.release())
  await cluster.run(0.2)
  t.ok((await measure(() => clients[1].lock('a').acquire())).ms < 2)
})

t.test('calls that arrive during a commit share the next entry, and wait a bounded time for it', async (t) => {
  async function entriesFor(diskMs, gapMs) {
    const { cluster, clients, measure } = await withClients(8, diskMs)
    const write = (client, at) => cluster.eventLoop.sleep(at * gapMs).then(() => client.action('counter', 'add').fire())
    return (await measure(() => Promise.all(clients.map(write)))).entries
  }
  t.equal(await entriesFor(3, 0.3), 2)
  t.equal(await entriesFor(100, MAX_HOLD_MS + 2), 8)
})
