// History on the simulated cluster: what it records, whom it tells, and what it survives.
import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { isAdminAct, recordedFieldsOf } from '#src/api/admin-acts.js'
import { toHistoryTime } from '#src/api/history-times.js'
import { definitionOf } from '#src/api/operations.js'
import { adminOnly } from '#src/api/scope-rules.js'
import { Machine } from '#src/machine/machine.js'
import { History } from '#src/service/history/history.js'
import { OPERATIONS } from '../support/client-messages.js'
import { admit, cutPower, only, restartAll, votersBecome, watch } from '../support/sim.js'

const EPOCH = Date.UTC(2030, 0, 1)

async function start(options, connectOptions) {
  const cluster = new SimCluster({ size: 3, wallClock: () => EPOCH + cluster.now, ...options })
  const leader = await cluster.elected()
  const client = await cluster.connect({ name: 'web', ...connectOptions })
  const history = (filter, asker = client) => cluster.await(asker.history(filter))
  const use = async (name, count = 1) => {
    for (let done = 0; done < count; done++) await cluster.await(client.lock(name).run(() => {}))
  }
  /** Reads as a node would for a token with this scope. */
  const readAs = (scope, node = cluster.leader) => cluster.await(node.run.service.history.read({ limit: 1000 }, scope))
  return { cluster, leader, client, history, use, readAs }
}

const eventsOf = ({ records }) =>
  records.toReversed().map(({ type, outcome, operation }) => operation ?? (outcome ? `${type} ${outcome}` : type))

t.test('a grant has its client, label, wait and hold, and a wait has its outcome', async (t) => {
  const { cluster, client, history } = await start()
  const other = await cluster.connect({ name: 'batch' })
  const first = await cluster.await(client.lock('a').acquire({ label: 'report' }))
  t.equal(await cluster.await(other.lock('a').tryAcquire()), undefined)
  await t.rejects(cluster.await(other.lock('a').acquire({ timeout: '1s' })), { code: 'TIMEOUT' })
  const abort = new AbortController()
  watch(other.lock('a').acquire({ signal: abort.signal }))
  await cluster.run(100)
  abort.abort()
  await cluster.run(100)
  const waiting = other.lock('a').acquire()
  await cluster.run(2000)
  await cluster.await(first.release())
  await cluster.await(waiting)

  const page = await history({ session: 'lock/a' })
  t.same(eventsOf(page), ['granted', 'wait-ended timeout', 'wait-ended withdrawn', 'released finished', 'granted'])
  t.same([page.gaps, page.next], [[], null])
  const [second, released] = page.records
  t.has(released, { client: 'web', label: 'report', fence: first.fence, actions: ['lock'] })
  t.equal(Math.round(released.heldMs / 1000), 3)
  t.same([second.client, Math.round(second.waitedMs / 1000)], ['batch', 2])
  t.equal((await history({ client: 'batch' })).records.length, 3)
  t.equal((await history({ label: 'report' })).records.length, 2)
  t.same((await history({ client: 'batch', label: 'report' })).records, [])
  t.same((await history({ since: released.at })).records, [second, released])
  t.equal((await history({ until: new Date(Date.parse(released.at) - 1) })).records.length, 3)
  const newest = await history({ limit: 1 })
  t.same([...newest.records, ...(await history({ before: newest.next })).records], page.records)
})

t.test('after a power cut on all nodes, history tells who lost a lease and whose release was forced', async (t) => {
  const { cluster, client, history, use } = await start({ checkpointEntries: 8 })
  const host = cluster.newHost()
  const doomed = await cluster.connect({ name: 'doomed', ttl: '2s' }, host)
  await cluster.await(doomed.lock('a').acquire())
  host.crash()
  const { fence } = await cluster.await(client.lock('a').acquire())
  await cluster.await(client.releaseGrant('lock/a', { fence, as: 'rollback' }))
  await cluster.run(20_000)
  for (let round = 0; round < 12; round++) {
    await use('b', round)
    cutPower(cluster)
    restartAll(cluster)
  }
  for (const node of cluster.nodes) {
    const asker = await cluster.connect(only(node))
    const page = await history({ session: 'lock/a' }, asker)
    t.same(eventsOf(page), ['granted', 'released lease-lost', 'granted', 'resolve', 'released forced'])
    t.has(page.records[1], { client: 'web', fence, details: { as: 'rollback' } })
    t.match((await history({ type: 'lease-lost' }, asker)).records, [{ client: 'doomed' }])
    const { records, gaps } = await history({ session: 'lock/b', limit: 1000 }, asker)
    t.same([records.length, gaps], [2 * 66, []])
  }
})

t.test("a restore is reported as a gap, and a new cluster's first entry is not taken for one", async (t) => {
  const { changes, hash } = Machine.forNewCluster().store.takeChanges()
  const { history } = await start({ from: { records: changes, hash, stamp: 5000 } })
  t.same(
    (await history()).gaps.map(({ reason }) => reason),
    ['restored'],
  )

  // A history that begins at the first entry is what a node has after it installs a snapshot of only that entry.
  const cluster = new SimCluster({ version: 1 })
  const { replica } = await cluster.elected()
  await cluster.converged()
  const skipped = []
  const store = { skipTo: (index, reason) => skipped.push({ index, reason }) }
  new History(replica, store, cluster.newHost().clock, () => EPOCH)
  t.same(skipped, [{ index: 1, reason: null }])
})

t.test('a node that has installed a snapshot asks the others, and admits what nobody can tell it', async (t) => {
  const { cluster, history, use, readAs } = await start({ checkpointEntries: 8 })
  const [node] = cluster.followers
  node.kill()
  await cluster.run(30_000)
  await use('a', 40)
  await node.start()
  await cluster.converged()
  t.ok(node.log.includes('installing a snapshot'))
  await use('a')
  const asker = await cluster.connect(only(node))
  const whole = await readAs({ kind: 'admin' })
  t.equal(whole.records.length, 82)
  t.same(await history({}, asker), whole)
  const first = await history({ limit: 30 }, asker)
  t.same([...first.records, ...(await history({ before: first.next }, asker)).records], whole.records)
  t.same((await readAs({ kind: 'read', prefixes: ['b'] }, node)).records, [])
  cluster.network.drop(({ message }) => message.type === 'note')
  t.match((await history({}, asker)).gaps, [{ reason: 'snapshot', kinds: ['grants', 'changes', 'admin'] }])
})

for (const [fault, breakIt, mendIt] of [
  ['fails', { isFailing: true }, { isFailing: false }],
  ['hangs', { writeMs: 600_000 }, { writeMs: 1 }],
]) {
  t.test(`while the history's disk ${fault}, locks and checkpoints go on, and a crash leaves a gap`, async (t) => {
    const { cluster, leader, history, use } = await start({ size: 1, checkpointEntries: 8 })
    await use('before')
    await cluster.run(11_000)
    Object.assign(leader.historyFolder, breakIt)
    await use('during', 20)
    t.same((await history({ session: 'lock/during' })).records.length, 40)
    Object.assign(leader.historyFolder, mendIt)
    await leader.restart()
    await use('after')
    t.equal((await history({ session: 'lock/before' })).records.length, 2)
    t.equal((await history({ session: 'lock/after' })).records.length, 2)
    t.equal((await history({ session: 'lock/during' })).gaps.length, 1)
  })
}

t.test('changes of members are recorded, and a new member has the earlier history', async (t) => {
  const { cluster, client, history, use } = await start()
  await use('a')
  const admin = client.admin
  const node = (await admit(cluster, admin, 'n4'))()
  await votersBecome(cluster, [1, 2, 3, 4])
  await cluster.await(admin.transferLeadership(cluster.followers[0].name))
  await cluster.run(100)
  await cluster.await(admin.removeMember('n1'))
  const page = await history({}, await cluster.connect(only(node)))
  t.same(eventsOf(page), ['granted', 'released finished', 'add-member', 'transfer-leadership', 'remove-member'])
  t.same([page.records[0].details, page.records[2].details, page.gaps], [{ member: 'n1' }, { member: 'n4' }, []])
})

t.test(
  'a token reads only what it covers, and an act that changes nothing at each start is recorded once',
  async (t) => {
    const { cluster, client, use, readAs } = await start()
    for (const workflow of ['a-flow', 'b-flow', 'a-flow']) {
      await cluster.await(client.deployWorkflow({ workflow, tasks: { one: {} } }))
      await cluster.await(
        client.createSession(workflow, { protocol: 'p', places: { x: 1 }, actions: { use: { hold: 'x' } } }),
      )
    }
    for (const workflow of ['a-flow', 'b-flow']) {
      const run = await cluster.await(client.startRun(workflow, { id: `run-${workflow}` }))
      await cluster.await(run.cancel({ by: 'ann' }))
    }
    await use('b')
    await cluster.await(client.all([client.lock('a'), client.lock('b')]).acquire())
    await cluster.await(client.setQuota('lock/*', { maxWaiters: 5 }))
    await t.rejects(cluster.await(client.unsetQuota('lock/none')), { code: 'NOT_FOUND' })
    const admin = client.admin
    await cluster.await(admin.createToken('ci', { kind: 'read' }))

    const acts = ['deploy', 'create', 'deploy', 'create', 'cancel-run', 'cancel-run']
    const everything = [...acts, 'granted', 'released finished', 'granted', 'set-quota']
    const whole = await readAs({ kind: 'admin' })
    t.same(eventsOf(whole), [...everything, 'create-token'])
    t.same(whole.records[0].details, { name: 'ci', scope: { kind: 'read' } })
    t.same(eventsOf(await readAs({ kind: 'read' })), everything)
    const scoped = await readAs({ kind: 'client', prefixes: ['a'] })
    t.same(eventsOf(scoped), ['deploy', 'create', 'cancel-run', 'granted'])
    t.same(scoped.records[0].sessions, ['lock/a'])
    t.same(scoped.records[1].details, { id: 'run-a-flow', by: 'ann', workflow: 'a-flow' })
    t.same((await readAs({ kind: 'node', node: 'n1' })).records, [])
  },
)

t.test("one token's queries do not keep another token from its answer", async (t) => {
  const { cluster, leader, use } = await start({ size: 1 })
  await use('a')
  const answered = []
  const ask = (token) =>
    leader.run.service.history.read({}, { kind: 'read' }, token).then(
      () => answered.push(token),
      ({ code }) => answered.push(code),
    )
  await cluster.await(Promise.all([...Array.from({ length: 65 }, () => ask('busy')), ask('other')]))
  t.equal(answered.filter((one) => one === 'LIMIT').length, 1)
  t.same(answered.filter((one) => one !== 'LIMIT').slice(0, 4), ['busy', 'busy', 'other', 'busy'])
})

t.test('a node whose disk is full asks the others for the grants that it has given up', async (t) => {
  const { cluster, leader, use } = await start({ size: 2 })
  leader.historyFolder.freeBytes = 0
  for (let round = 0; round < 2; round++) {
    for (let count = 0; count < 40; count++) await use(`${count}`.padEnd(240, 'x'))
    await cluster.run(11_000)
  }
  t.match(leader.run.service.history.store.logs.grants.gaps, [{ reason: 'disk-full' }])
  const page = await cluster.await(leader.run.service.history.read({ before: '10-0' }, { kind: 'admin' }))
  t.same([page.records.length > 0, page.gaps], [true, []])
})

t.test("every operation that needs an admin is an act, and no act keeps a secret or a user's data", async (t) => {
  const hidden = ['digest', 'identity', 'definition', 'input', 'output', 'body']
  const needingAdmin = OPERATIONS.filter(({ type }) => definitionOf(type).scope === adminOnly)
  t.ok(needingAdmin.length > 10)
  t.same(
    needingAdmin.filter(({ type }) => !isAdminAct(type)),
    [],
  )
  const kept = OPERATIONS.flatMap((operation) => Object.keys(recordedFieldsOf(operation)))
  t.same(
    kept.filter((field) => hidden.includes(field)),
    [],
  )
})

t.test('a time is an age with a unit, or a real time with its zone', async (t) => {
  const read = (given) => toHistoryTime(given, 'since', EPOCH)
  t.same(['2h', '2030-01-01', '2030-01-01T02:00+01:00', new Date(5)].map(read), [
    EPOCH - 7_200_000,
    EPOCH,
    EPOCH + 3_600_000,
    5,
  ])
  for (const bad of ['2', 2, '', 'yesterday', '2030-02-30', '2030-13-01', '2030-01-01T09:00', new Date(NaN), null])
    t.throws(() => read(bad), { code: 'INVALID', message: /^since: expected an age/ })
  t.throws(() => read('2030-01-01T02:00 01:00'), { message: /as %2B$/ })
})
