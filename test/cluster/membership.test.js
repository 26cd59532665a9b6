import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { Machine } from '#src/machine/machine.js'
import { admit, connectToCounter, newcomer, only, totalOn, votersBecome, watch } from '../support/sim.js'

const idsOf = (nodes) => nodes.map(({ id }) => id)
const ofType = (type) => (packet) => packet.message.type === type

async function serving(options) {
  const cluster = new SimCluster(options)
  const leader = await cluster.elected()
  const { client, add } = await connectToCounter(cluster)
  return { cluster, leader, admin: client.admin, add }
}

t.test('a newcomer that cannot be reached costs no majority, and votes only once it has caught up', async (t) => {
  const { cluster, admin, add } = await serving()
  cluster.followers[0].crash()
  const mend = cluster.network.cut(({ to, message }) => to === 4 && message.entries?.length > 0)
  const node = (await admit(cluster, admin, 'n4'))()
  await cluster.run(3000)
  await cluster.await(add.fire())
  t.same(cluster.membership.voters, [1, 2, 3], 'answering heartbeats is not enough')
  mend()
  await votersBecome(cluster, [1, 2, 3, 4])
  await cluster.converged()
  t.equal(totalOn(node), 1)
})

t.test('one node grows to three, though its leader restarts at each step', async (t) => {
  const { cluster, admin, add } = await serving({ size: 1 })
  const steps = []
  cluster.on('committed', ({ membership }) => {
    if (!membership) return
    steps.push(`${membership.voters}/${membership.outgoing}`)
    cluster.eventLoop.schedule(0, () => cluster.leader?.restart())
  })
  ;(await admit(cluster, admin, 'n2'))()
  await votersBecome(cluster, [1, 2])
  ;(await admit(cluster, admin, 'n3'))()
  await votersBecome(cluster, [1, 2, 3])
  await cluster.await(add.fire())
  t.same(steps, ['1/', '1,2/1', '1,2/', '1,2/', '1,2,3/1,2', '1,2,3/'])
})

t.test('a leader that is removed under load hands over and stops, and no call fails', async (t) => {
  const { cluster, leader, admin, add } = await serving()
  const rest = idsOf(cluster.followers)
  const removal = watch(admin.removeMember(leader.name))
  let calls = 0
  for (; removal.state === 'pending'; calls++) await cluster.await(add.fire())
  t.equal(removal.state, 'resolved')
  await votersBecome(cluster, rest)
  await cluster.until(() => leader.verdict === 'removed')
  t.equal(totalOn(await cluster.elected()), calls)
})

t.test('a follower that is removed while cut off disturbs no term, and is told to stop', async (t) => {
  const { cluster, leader, admin } = await serving()
  const [absent] = cluster.followers
  const { term } = leader.replica.raft
  const reopen = cluster.network.close((id) => id === absent.id)
  await cluster.await(admin.removeMember(absent.name))
  await cluster.run(3000)
  t.ok(absent.up)
  reopen()
  await cluster.until(() => absent.verdict === 'removed')
  t.match(leader.replica.raft, { role: 'leader', term })
})

t.test('a node that has missed a newcomer follows it when it leads', async (t) => {
  const { cluster, leader, admin, add } = await serving()
  const [away] = cluster.followers
  away.crash()
  const node = (await admit(cluster, admin, 'n4'))()
  await votersBecome(cluster, [1, 2, 3, 4])
  t.equal(await cluster.await(admin.transferLeadership('n4')), 'n4')
  leader.crash()
  await away.start()
  await cluster.await(add.fire())
  t.equal(cluster.leader, node)
  t.equal(away.replica.raft.leader, 4)
})

t.test("a late copy of an addition does nothing after that member's removal", async (t) => {
  const { cluster, admin } = await serving()
  const view = await cluster.await(admin.members())
  await cluster.await(admin.addMember(view, newcomer('n4')))
  await cluster.await(admin.removeMember('n4'))
  await t.rejects(cluster.await(admin.addMember(view, newcomer('n4'))), { code: 'UNAVAILABLE' })
  t.same([idsOf(cluster.membership.members), cluster.membership.lastId], [[1, 2, 3], 4])
})

t.test('of two additions at once, one gets the id and the other is refused', async (t) => {
  const { cluster, admin } = await serving()
  const view = await cluster.await(admin.members())
  const calls = ['n4', 'n5'].map((name) => watch(admin.addMember(view, newcomer(name))))
  await cluster.await(Promise.all(calls.map(({ settled }) => settled)))
  t.match(calls, [{ state: 'resolved' }, { code: 'UNAVAILABLE' }])
  t.same(idsOf(cluster.membership.members), [1, 2, 3, 4])
})

t.test('a member that is running cannot be replaced', async (t) => {
  const { cluster, admin } = await serving()
  for (const { name, id } of cluster.nodes) {
    await t.rejects(admit(cluster, admin, name, id), { code: 'FORBIDDEN', message: /is running/ })
  }
  t.equal(cluster.membership.revision, 0)
})

t.test('the only voter cannot be removed, even beside a learner', async (t) => {
  const { cluster, admin } = await serving({ size: 1 })
  await admit(cluster, admin, 'n2')
  await t.rejects(cluster.await(admin.removeMember('n1')), { code: 'FORBIDDEN', message: /only voter/ })
})

t.test('a removal that would lose the majority is refused, and no stray copy of it is carried out', async (t) => {
  const { cluster, leader } = await serving()
  const [asked, dead] = cluster.followers
  const { admin } = await cluster.connect(only(asked))
  const copies = []
  cluster.network.cut((packet) => ofType('petition')(packet) && copies.push(packet) < 0)
  dead.crash()
  await t.rejects(cluster.await(admin.removeMember(asked.name)), { code: 'FORBIDDEN', message: /no majority/ })
  await dead.start()
  await cluster.run(20_000)
  cluster.network.inject(copies)
  await cluster.run(1000)
  t.equal(cluster.membership.revision, 0, 'long after, in the same term')
  for (const { name } of [dead, leader]) await cluster.await(admin.transferLeadership(name))
  cluster.network.inject(copies.filter(({ message }) => message.change.type === 'remove'))
  await cluster.run(1000)
  t.equal(cluster.membership.revision, 0, 'in a later term')
})

t.test("a former leader's refusal does not answer for what its successor carries out", async (t) => {
  const { cluster, leader } = await serving()
  const [asked, dead] = cluster.followers
  const { admin } = await cluster.connect(only(asked))
  const release = cluster.network.drop(ofType('petition-refusal'))
  dead.crash()
  const removal = watch(admin.removeMember(asked.name))
  await cluster.run(2000)
  await dead.start()
  await cluster.converged()
  cluster.once('proposed', () => cluster.network.inject(release()))
  t.ok(leader.replica.transferLeadership(dead.id))
  await votersBecome(cluster, [leader.id, dead.id])
  await cluster.await(removal.settled)
  t.not(removal.code, 'FORBIDDEN')
})

t.test('a newcomer that is sent a snapshot from before its admission stays a member', async (t) => {
  const { cluster, leader, admin, add } = await serving({ checkpointEntries: 16 })
  while (leader.replica.raft.log.base.index === 0) await cluster.await(add.fire())
  const found = await admit(cluster, admin, 'n4')
  t.equal(leader.disk.confirmed.load().checkpoint.membership.revision, 0)
  const mend = cluster.network.cut(({ to, message }) => to === 4 && message.entries?.length > 0)
  const node = found()
  await cluster.until(() => node.disk.confirmed.last.index > 0)
  await node.restart()
  t.same(idsOf(node.replica.raft.log.membership.members), [1, 2, 3, 4])
  mend()
  await votersBecome(cluster, [1, 2, 3, 4])
})

t.test('a cluster that was founded with records gives them to a newcomer', async (t) => {
  const old = new Machine()
  old.settings.setLimits({ connections: 77 })
  const { changes: records, hash } = old.store.takeChanges()
  const { cluster, admin } = await serving({ from: { records, hash, stamp: 5000 } })
  const node = (await admit(cluster, admin, 'n4'))()
  await votersBecome(cluster, [1, 2, 3, 4])
  t.equal(node.replica.machine.settings.limits.connections, 77)
})

t.test('a change waits a while for a move to the leader, so that its refusal is definite', async (t) => {
  const cluster = new SimCluster()
  const leader = await cluster.elected()
  const [follower, absent] = cluster.followers
  absent.crash()
  await cluster.run(1000)
  async function adminCutOffFor(ms) {
    const host = cluster.newHost()
    cluster.eventLoop.schedule(
      ms,
      host.block((node) => node === leader),
    )
    return (await cluster.connect({ endpoints: [follower.endpoint], retryFor: 2500 }, host)).admin
  }
  const [slow, refusal] = [await adminCutOffFor(100), { code: 'FORBIDDEN' }]
  await t.rejects(cluster.await(slow.removeMember(follower.name)), refusal)
  const cutOff = await adminCutOffFor(60_000)
  await t.rejects(
    cluster.await(cutOff.transferLeadership(absent.name)),
    refusal,
    'it goes through the follower after all',
  )
})
