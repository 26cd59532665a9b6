import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { parseClientFrame } from '#src/api/frames.js'
import { CLUSTER_VERSION } from '#src/api/versions.js'
import { Machine } from '#src/machine/machine.js'

const NEWER = CLUSTER_VERSION + 1
const upgrade = { type: 'batch', lease: 1, seq: 0, ack: 0, operations: [{ type: 'upgrade', version: NEWER }] }

t.test('a node stops at the entry that turns on a newer version, and at a state that has it on', async (t) => {
  const open = { type: 'open', ttl: 1000, tag: 0 }
  const commands = [open, upgrade].map((command) => ({ ...command, client: 'c' }))
  t.throws(() => new Machine().apply(0, commands), /runs version 3, so upgrade this node/)
  t.throws(() => new Machine([['settings:"all"', `{"version":${NEWER},"limits":{}}`]]), /so upgrade this node/)
})

t.test('no client can turn on a version that its node does not run, or one that a silent member may not', async (t) => {
  t.throws(() => parseClientFrame(JSON.stringify([upgrade])), { code: 'INVALID' })
  const cluster = new SimCluster()
  await cluster.elected()
  const { admin } = await cluster.connect()
  t.equal(await cluster.await(admin.upgrade()), CLUSTER_VERSION)
  const [down] = cluster.followers
  down.kill()
  await t.rejects(cluster.await(admin.upgrade()), { code: 'UNAVAILABLE', message: `${down.name} did not` })
})
