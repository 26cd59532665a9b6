import assert from 'node:assert/strict'
import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { pickerFrom } from '#chaos/sim/random.js'
import { connectToCounter, totalOn, watch } from '../support/sim.js'

const SEEDS = Number(process.env.SEEDS ?? 16)
const FAULT_ROUNDS = 25
const EXPECTED_ERRORS = ['UNAVAILABLE', 'OUTCOME_UNKNOWN', 'LEASE_LOST', 'TIMEOUT']

const FAULTS = [
  (cluster, node) => node.crash(),
  (cluster) => cluster.leader?.restart(),
  (cluster) => cluster.nodes.forEach((node) => node.restart()),
  (cluster, node) => node.run.process.pause(),
  (cluster, node) => node.run.disk.hold(),
  (cluster, node) => cluster.network.isolate(node.id),
  (cluster, node) => cluster.network.drop(({ to }) => to === node.id),
  ({ leader, network }, node) => leader && leader !== node && network.closeLink(node.id, leader.id),
  (cluster) => (cluster.network.noise = { loss: 0.1, repeats: 0.2, delayMs: 40 }),
  (cluster) => cluster.leader?.replica.transferLeadership(),
  ...Array(5).fill(repair),
]

function repair(cluster) {
  cluster.network.heal()
  for (const node of cluster.nodes) {
    if (!node.up) node.restart()
    node.run.process.resume()
    node.run.disk.release()
  }
}

/** Clients take one lock and add to a counter while faults come and go. */
async function runUnderFaults(seed) {
  const cluster = new SimCluster({
    seed,
    size: [3, 5, 1, 3, 2, 4][seed % 6],
    checkpointEntries: 8,
    snapshotChunkBytes: 300,
  })
  const pick = pickerFrom(cluster.random)
  cluster.diskLatencyMs = () => pick([0.2, 0.5, 3, 15])
  const tally = { added: 0, unknown: 0, fences: [] }
  let holder
  let running = true

  async function work({ client, add }, { clock }) {
    const rest = () => new Promise((resolve) => clock.after(cluster.random() * 120, resolve))
    const hold = async (grant) => {
      assert(!holder || holder.signal.aborted, 'one holder')
      assert(grant.fence > (tally.fences.at(-1) ?? 0), 'fences rise')
      tally.fences.push(grant.fence)
      holder = grant
      await rest()
      if (holder === grant) holder = undefined
    }
    const tolerate = (error) => assert(EXPECTED_ERRORS.includes(error.code), error)
    const noteFailure = (error) => {
      tolerate(error)
      if (error.code === 'OUTCOME_UNKNOWN') tally.unknown++
    }
    const repeat = async (call) => {
      for (; running; await rest()) await call()
    }
    const lock = client.lock('a')
    await Promise.all([
      repeat(() => lock.run(hold, { timeout: pick([50, 5000]) }).catch(tolerate)),
      repeat(() => add.fire().then(() => tally.added++, noteFailure)),
    ])
  }

  const workers = []
  for (const ttl of ['1s', '3s', '10s']) {
    const host = cluster.newHost()
    workers.push([await connectToCounter(cluster, { ttl, retryFor: '2s' }, host), host])
  }
  const done = watch(Promise.all(workers.map((worker) => work(...worker))))
  for (let round = 0; round < FAULT_ROUNDS; round++) {
    pick(FAULTS)(cluster, pick(cluster.nodes))
    await cluster.run(cluster.random() * 800)
  }
  repair(cluster)
  const granted = tally.fences.length
  await cluster.until(() => done.error ?? tally.fences.length > granted + 3)
  running = false
  assert.ifError((await cluster.await(done.settled)).error)
  await cluster.converged()
  const total = totalOn(cluster.leader)
  assert(total >= tally.added && total <= tally.added + tally.unknown, 'each call took effect as its caller was told')
  const installs = cluster.nodes.flatMap(({ log }) => log).filter((line) => line === 'installing a snapshot').length
  return { ...tally, installs, hash: cluster.leader.replica.machine.store.hash() }
}

t.test(
  'under random faults there is one holder, fences rise, and no acknowledged call is lost or repeated',
  async (t) => {
    const runs = []
    for (let seed = 1; seed <= SEEDS; seed++) {
      await t.resolves(async () => runs.push(await runUnderFaults(seed)), `seed ${seed}`)
    }
    t.ok(
      runs.some(({ installs }) => installs > 0) && runs.some(({ unknown }) => unknown > 0),
      'the faults had an effect',
    )
  },
)

t.test('a seed replays exactly', async (t) => {
  t.strictSame(await runUnderFaults(7), await runUnderFaults(7))
})
