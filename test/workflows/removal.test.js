import t from 'tap'
import { Prng } from '#chaos/random.js'
import { BudgetedMachine } from '../support/budgeted-machine.js'
import { chainOf, deploy } from '../support/fillers.js'
import { startRun } from '../support/running-fillers.js'
import { gate, ledger, setUpWorkflow } from '../support/workflows.js'

t.test('an ended run can be removed at once, and its id used again', async (t) => {
  const { call, admin, start } = await setUpWorkflow({ a: {} })
  const run = await start()
  await t.rejects(call(run.remove()), { code: 'INVALID', message: /has not ended/ })
  await call(run.cancel())
  await call(run.remove())
  await t.rejects(call(admin.getRun('r')), { code: 'NOT_FOUND' })
  await t.rejects(call(run.result()), { code: 'NOT_FOUND', message: /removed/ })
  t.ok((await start()).number > run.number)
})

t.test('removeRuns takes the ended runs that match, and no others', async (t) => {
  const { cluster, call, admin, start, worker } = await setUpWorkflow({ a: {} })
  await call(admin.deployWorkflow({ workflow: 'other', tasks: { b: {} } }))
  await call((await call(admin.startRun('other', { id: 'other' }))).cancel())
  await call(admin.startRun('other', { id: 'live' }))
  await call((await start({}, 'old')).cancel())
  await cluster.run(5000)
  await call((await start({}, 'new')).cancel())
  await worker({ a: () => 1 })
  await call((await start({}, 'done')).result())
  const left = async () => (await call(admin.listRuns())).map(({ id }) => id)

  await t.rejects(call(admin.removeRuns({ olderThan: '7' })), { code: 'INVALID', message: /with a unit/ })
  t.equal(await call(admin.removeRuns({ workflow: 'w', olderThan: '4s' })), 1)
  t.same(await left(), ['done', 'new', 'live', 'other'])
  t.equal(await call(admin.removeRuns({ status: 'done' })), 1)
  t.equal(await call(admin.removeRuns()), 2)
  t.same(await left(), ['live'])
  await t.rejects(call(admin.removeRuns({ status: 'running' })), { code: 'INVALID' })
})

t.test('a run stays until its commit has been confirmed', async (t) => {
  const { cluster, call, admin, start, worker } = await setUpWorkflow({ a: { transactional: true } })
  const [store, reached, slow] = [ledger(), gate(), gate()]
  await worker({ a: store.handler({ 'before commit': () => (reached.open(), slow) }) })
  const run = await start()
  await call(reached)
  await call(run.cancel())
  await t.rejects(call(run.remove()), { code: 'INVALID', message: /has yet to confirm/ })
  t.equal(await call(admin.removeRuns()), 0)
  slow.open()
  await cluster.run(500)
  t.same([await call(admin.removeRuns()), [...store.states.values()]], [1, ['committed']])
})

t.test('a token removes only the runs that it covers', async (t) => {
  const { call, admin, start, process } = await setUpWorkflow({ a: {} })
  await call((await start()).cancel())
  const { secret } = await call(admin.admin.createToken('shop', { kind: 'client', prefixes: ['shop-'] }))
  const { client } = await process(undefined, { token: secret })
  t.equal(await call(client.removeRuns()), 0)
  await t.rejects(call(client.removeRuns({ workflow: 'w' })), { code: 'FORBIDDEN' })
})

t.test('many runs are removed a bounded number at a time', async (t) => {
  const caller = await new BudgetedMachine().caller()
  await caller.do(deploy('w', { a: { when: '"x" in input' } }))
  await caller.all(4500, (at) => startRun(at))
  const counts = []
  for (let reply = { next: 0 }; reply.next !== undefined; counts.push(reply.count))
    reply = await caller.do({ type: 'remove-runs', after: reply.next })
  t.same(counts, [2000, 2000, 500])
})

t.test('runs that expire together go over several entries, in the same order on a restored machine', async (t) => {
  const stage = new BudgetedMachine()
  const caller = await stage.caller()
  await caller.do(deploy('w', chainOf(9, { when: '"x" in input' })))
  await caller.all(1000, (at) => startRun(at))
  await caller.close()
  stage.restoreTwin(new Prng(1))
  stage.now = stage.machine.nextDue
  const left = []
  while (stage.machine.nextDue <= stage.now) {
    stage.apply()
    left.push(stage.machine.workflows.components.runs.byNumber.size)
  }
  t.same(left, [600, 200, 0])
})
