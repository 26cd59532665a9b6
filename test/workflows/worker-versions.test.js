import t from 'tap'
import { gate, setUpWorkflow } from '../support/workflows.js'

const deployAgain = ({ call, admin }, tasks) => call(admin.deployWorkflow({ workflow: 'w', tasks, retention: '1d' }))

t.test('a worker gets only the versions that it serves, and the backlog shows what is left', async (t) => {
  const parts = await setUpWorkflow({ a: {} })
  const { call, admin, start, worker } = parts
  const old = await start({}, 'old')
  await deployAgain(parts, { a: {} })
  const fresh = await start({}, 'new')
  await worker({ a: ({ version }) => version }, { workflow: 'w', versions: [2] })
  t.same((await call(fresh.result())).output, { a: 2 })
  const counts = { waiting: 1, running: 0, workers: 0 }
  t.same(await call(admin.backlog()), [{ workflow: 'w', task: 'a', ...counts, versions: [{ version: 1, ...counts }] }])
  await worker({ a: ({ version }) => version })
  t.same((await call(old.result())).output, { a: 1 })
  await t.rejects(worker({ a() {} }, { versions: [1] }), { code: 'INVALID', message: /name their workflow/ })
  await t.rejects(worker({ a() {} }, { workflow: 'w', versions: [] }), { code: 'INVALID' })
})

t.test('a job gives up its request when the last worker of its version leaves', async (t) => {
  const tasks = { a: { uses: { lock: 'l' } } }
  const parts = await setUpWorkflow(tasks)
  const { call, admin, start, worker, states } = parts
  const held = await call(admin.lock('l').acquire())
  await start({}, 'old')
  await deployAgain(parts, tasks)
  const fresh = await start({}, 'new')
  const first = await worker({ a() {} }, { workflow: 'w', versions: [1] })
  t.same([await states('old'), await states('new')], [{ a: 'blocked' }, { a: 'queued' }])
  await worker({ a() {} }, { workflow: 'w', versions: [2] })
  await call(first.stop())
  t.same([await states('old'), await states('new')], [{ a: 'queued' }, { a: 'blocked' }])
  await call(held.release())
  t.equal((await call(fresh.result())).status, 'done')
})

t.test('a fair key has one share, however many versions it has jobs of', async (t) => {
  const tasks = { a: { fair: { cel: 'input.key' } } }
  const parts = await setUpWorkflow(tasks)
  const { call, start, worker } = parts
  for (const id of ['x1', 'x2', 'x3']) await start({ key: 'x' }, id)
  await deployAgain(parts, tasks)
  for (const id of ['x4', 'x5', 'y1', 'y2', 'y3']) await start({ key: id[0] }, id)
  const [order, ended] = [[], gate()]
  await worker({ a: ({ runId }) => void (order.push(runId) === 8 && ended.open()) }, { concurrency: 1 })
  await call(ended)
  t.same(order, ['x1', 'y1', 'x2', 'y2', 'x3', 'y3', 'x4', 'x5'])
})

t.test('only the call that starts a run has created it, even if its reply is lost with the leader', async (t) => {
  const { cluster, call, admin, start } = await setUpWorkflow({ a: {} })
  const { leader } = cluster
  const starting = admin.startRun('w', { id: 'r' })
  let isAnswered = false
  void starting.then(() => (isAnswered = true))
  await cluster.until(() => cluster.reference.workflows.views.getRun('r'))
  for (const node of [leader, ...cluster.followers]) void node.restart()
  t.equal(isAnswered, false)
  t.equal((await call(starting)).created, true)
  t.equal((await start()).created, false)
})
