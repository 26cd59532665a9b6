import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { only, watch } from '../support/sim.js'

async function clusterOfVersion1() {
  const cluster = new SimCluster({ version: 1 })
  const leader = await cluster.elected()
  await cluster.converged()
  return { cluster, leader, follower: cluster.followers[0] }
}

t.test('a node knows what a member runs only while their link is open', async (t) => {
  const { cluster, leader, follower } = await clusterOfVersion1()
  const checkUpgrade = (version) => leader.run.service.commands.check({ type: 'upgrade', version })
  t.doesNotThrow(() => checkUpgrade(2))
  t.throws(() => checkUpgrade(3), { code: 'UNAVAILABLE', message: /n1 runs version 2 and n2 runs/ })
  follower.kill()
  await cluster.run(100)
  const message = new RegExp(`but ${follower.name} is not connected to this node$`)
  t.throws(() => checkUpgrade(2), { code: 'UNAVAILABLE', message })
  t.doesNotThrow(() => checkUpgrade(1), 'a call that raises nothing needs no member')
  await follower.start()
  await cluster.run(100)
  t.doesNotThrow(() => checkUpgrade(2))
})

t.test("a node refuses an upgrade when a member has stopped since the library's own check", async (t) => {
  const { cluster, leader, follower } = await clusterOfVersion1()
  const host = cluster.newHost()
  const client = await cluster.connect(only(leader, { retryFor: '2s' }), host)
  host.drops = ({ text }) => {
    if (!follower.up || !text.includes('"upgrade"')) return false
    follower.kill()
    return true
  }
  const upgrade = watch(client.admin.upgrade())
  await cluster.until(() => !follower.up)
  await cluster.run(100)
  host.resetConnections()
  await cluster.await(upgrade.settled)
  t.equal(upgrade.code, 'OUTCOME_UNKNOWN')
  await cluster.await(client.lock('later').fire())
  t.equal(cluster.reference.settings.version, 1, 'the version stays, and the client is still served')
})
