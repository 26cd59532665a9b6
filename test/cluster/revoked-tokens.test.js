import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { bodiesOf, setUpChannel, collect } from '../support/messaging.js'
import { connectToCounter, newcomer, only, votersBecome, watch } from '../support/sim.js'

const ADMIN = { kind: 'admin' }
const isPetition = ({ message }) => message.type === 'petition'
/** The node still hears heartbeats and the answers to its reads, and learns of no new entry. */
const withholdEntries = (cluster, node) =>
  cluster.network.cut(({ to, message }) => to === node.id && message.entries?.length > 0)

/** A client with the token `old`, on a follower. */
async function stage(scopeFor = () => ADMIN) {
  const cluster = new SimCluster({ size: 5 })
  const leader = await cluster.elected()
  const [asked, other] = cluster.followers
  const root = await cluster.connect(only(leader))
  const scope = scopeFor(other)
  const { secret } = await cluster.await(root.admin.createToken('old', scope))
  const { admin } = await cluster.connect(only(asked, { token: secret }))
  const view = await cluster.await(admin.members())
  const revoke = () => root.admin.revokeToken('old')
  const isUnchanged = () => cluster.membership.revision === 0 && cluster.leader === leader
  return { cluster, leader, asked, other, root, admin, view, revoke, isUnchanged }
}

const CHANGES = {
  'remove a member': { ask: ({ admin, other }) => admin.removeMember(other.name) },
  'remove the leader': { ask: ({ admin, leader }) => admin.removeMember(leader.name) },
  'add a member': { ask: ({ admin, view }) => admin.addMember(view, newcomer('n6')) },
  'move the lead': { ask: ({ admin, other }) => admin.transferLeadership(other.name) },
  'replace its own node': {
    scopeFor: ({ name }) => ({ kind: 'node', node: name }),
    ask({ admin, view, other }) {
      other.crash()
      return admin.addMember(view, newcomer(other.name, 'new-key'), other.id)
    },
  },
}

for (const [name, { ask, scopeFor }] of Object.entries(CHANGES)) {
  t.test(`a revoked token cannot ${name} through a follower that has not heard of the revocation`, async (t) => {
    const parts = await stage(scopeFor)
    const { cluster, asked, revoke, isUnchanged } = parts
    const release = cluster.network.drop(isPetition)
    const change = watch(ask(parts))
    await cluster.run(100)
    withholdEntries(cluster, asked)
    await cluster.await(revoke())
    cluster.network.inject(release())
    await cluster.run(2000)
    t.ok(isUnchanged())
    t.match(change.error, { code: 'FORBIDDEN', message: /revoked/ })
  })

  t.test(`a token that is still valid can ${name} while the leader is never idle`, async (t) => {
    const parts = await stage(scopeFor)
    const { cluster, leader, isUnchanged } = parts
    cluster.diskLatencyMs = () => 15
    const { add } = await connectToCounter(cluster, only(leader))
    const load = cluster.newHost().clock
    const fire = () => {
      watch(add.fire())
      load.after(5, fire)
    }
    fire()
    await cluster.run(50)
    await cluster.await(ask(parts), 1500)
    t.notOk(isUnchanged())
  })
}

t.test('a revocation counts from when it is in the log, before it is committed', async (t) => {
  const { cluster, leader, other, admin, revoke, isUnchanged } = await stage()
  const release = cluster.network.drop(isPetition)
  watch(admin.removeMember(other.name))
  await cluster.run(100)
  for (const { disk } of cluster.followers) disk.hold()
  const revocation = watch(revoke())
  await cluster.run(20)
  cluster.network.inject(release())
  await cluster.run(500)
  t.same([revocation.state, leader.replica.raft.log.membership.revision], ['pending', 0])
  for (const { disk } of cluster.followers) disk.release()
  await cluster.run(2000)
  t.same([revocation.state, isUnchanged()], ['resolved', true])
})

t.test('a token that is superseded during the roll call replaces nobody', async (t) => {
  const { scopeFor, ask } = CHANGES['replace its own node']
  const parts = await stage(scopeFor)
  const { cluster, root, other, isUnchanged } = parts
  watch(ask(parts))
  await cluster.run(100)
  await cluster.await(root.admin.createToken('new', scopeFor(other)))
  await cluster.run(2000)
  t.ok(isUnchanged())
})

t.test('a change that was in the log before the revocation is carried out', async (t) => {
  const { cluster, other, admin, revoke } = await stage()
  const rest = cluster.nodes.filter((node) => node !== other).map(({ id }) => id)
  cluster.diskLatencyMs = () => 20
  cluster.once('proposed', () => watch(revoke()))
  watch(admin.removeMember(other.name))
  await votersBecome(cluster, rest)
  t.same(cluster.reference.tokens.list(), [])
})

t.test(
  'a follower that learns of the revocation while it confirms a call neither answers nor passes it on',
  async (t) => {
    const { cluster, asked, other, root, revoke } = await stage()
    const [{ id: token }] = await cluster.await(root.admin.listTokens())
    const mend = withholdEntries(cluster, asked)
    await cluster.await(revoke())
    const petitions = cluster.network.drop(isPetition)
    const queries = [{ type: 'tokens' }, { type: 'change-members', change: { type: 'remove', member: other.id } }]
    const answers = queries.map((query) =>
      new Promise((settle) => asked.run.service.queryHandler.handle({ token, scope: ADMIN }, query, settle)).then(
        (get) => get(),
      ),
    )
    mend()
    const outcomes = await cluster.await(Promise.allSettled(answers))
    t.match(outcomes, [{ reason: { code: 'FORBIDDEN' } }, { reason: { code: 'FORBIDDEN' } }])
    t.same(petitions(), [])
  },
)

t.test(
  'a best-effort message from a revoked token reaches nobody on a node that knows of the revocation',
  async (t) => {
    const { cluster, call, enrol, admin } = await setUpChannel({ reliable: false })
    const [behind] = cluster.followers
    const { secret } = await call(admin.admin.createToken('old', { kind: 'client' }))
    const sender = await enrol('sender', { node: behind, token: secret })
    const reader = await enrol('reader', { node: cluster.leader })
    const { messages } = collect(reader, 'c')
    await cluster.run(100)
    await call(sender.send('c', 'before'))
    withholdEntries(cluster, behind)
    await call(reader.client.admin.revokeToken('old'))
    await call(sender.send('c', 'after'))
    await cluster.run(100)
    t.same(bodiesOf(messages), ['before'])
  },
)

t.test('an operation that follows the revocation of its own token in one batch is refused', async (t) => {
  const { cluster, root, admin } = await stage()
  await cluster.await(root.admin.createToken('other', ADMIN))
  await cluster.await(admin.setLimits({ waiters: 10 }))
  await cluster.await(Promise.allSettled([admin.revokeToken('old'), admin.setLimits({ waiters: 20 })]))
  t.equal(cluster.reference.settings.limits.waiters, 10)
})
