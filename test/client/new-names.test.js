import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { definitionOf } from '../support/machine-driver.js'
import { COUNTER } from '../support/sim.js'

const HALF_AN_EMOJI = '😀'.slice(0, 1)

async function start() {
  const cluster = new SimCluster()
  await cluster.elected()
  return { cluster, client: await cluster.connect(), call: (promise) => cluster.await(promise) }
}

t.test('nothing is created under a name that a URL cannot hold', async (t) => {
  const { cluster, client, call } = await start()
  await call(client.createSession('counter', COUNTER, { force: true }))
  await call(client.deployWorkflow({ workflow: 'w', tasks: { a: {} } }))
  const records = () => cluster.leader.replica.machine.store.size
  const before = records()
  for (const name of ['.', '..', HALF_AN_EMOJI]) {
    const attempts = {
      'a session': () => client.createSession(name, COUNTER, { force: true }),
      'a channel': () => client.createSession('s', { ...COUNTER, channels: { [name]: {} } }, { force: true }),
      'a participant': () => client.enroll('counter', { name }),
      'a group': () => client.createGroup({ group: name, topics: ['t'] }),
      'a workflow': () => client.deployWorkflow({ workflow: name, tasks: { a: {} } }),
      'a task': () => client.deployWorkflow({ workflow: 'w', tasks: { [name]: {} } }),
      'a role': () => client.deployWorkflow({ workflow: 'w', tasks: { a: { user: name } } }),
      'a run': () => client.startRun('w', { id: name }),
      'a token': () => client.admin.createToken(name, { kind: 'admin' }),
    }
    for (const [kind, attempt] of Object.entries(attempts)) {
      const message = new RegExp(`^${kind} cannot be named`)
      await t.rejects(call(attempt()), { code: 'INVALID', message }, `${kind} named ${JSON.stringify(name)}`)
    }
  }
  await t.rejects(call(client.lock(HALF_AN_EMOJI).acquire()), { code: 'INVALID', message: /surrogate pair/ })
  t.equal(records(), before)
  for (const name of ['..', '😀'])
    t.ok((await call(client.lock(name).fire())).fence, `the lock ${name} is in a URL's reach`)
})

t.test('what the first release stored under such a name is still reached', async (t) => {
  const { cluster, client, call } = await start()
  const workflow = { workflow: '..', tasks: { '.': {} } }
  const operations = [
    { type: 'create', session: '..', definition: definitionOf(JSON.stringify(COUNTER)) },
    { type: 'deploy', definition: JSON.stringify(workflow) },
    { type: 'start-run', workflow: '..', id: '.', input: '{}' },
    { type: 'set', session: `semaphore/${HALF_AN_EMOJI}`, params: { permits: 2 } },
  ]
  for (const [at, operation] of operations.entries()) {
    const { replica } = cluster.leader
    const terms = { tag: '', id: `${at}`, digest: '', keyed: false, memo: '', before: replica.raft.logTime() + 15_000 }
    replica.submit({ type: 'call', client: 'http:', wall: 0, ...terms, operations: [operation] })
  }
  await cluster.until(() => cluster.leader.replica.machine.receiptCount === operations.length)

  await call(client.createSession('..', COUNTER, { force: true }))
  await call(client.action('..', 'add').fire())
  t.equal((await call(client.getSession('..'))).marking.total, 1)
  await call(client.closeSession('..'))
  t.ok((await call(client.semaphore(HALF_AN_EMOJI, { permits: 2 }).fire())).fence)
  await call((await call(client.startRun('..', { id: '.' }))).cancel())
  t.equal((await call(client.deployWorkflow({ ...workflow, tasks: { '.': {}, b: {} } }))).version, 2)
  await t.rejects(call(client.deployWorkflow({ ...workflow, tasks: { '..': {} } })), {
    message: /^a task cannot be named/,
  })
})
