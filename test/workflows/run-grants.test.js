// The grant that a whole run holds, and the undoing of attempts whose workers have vanished.
import t from 'tap'
import { readWorkflow } from '#src/spec/workflow/read.js'
import { deploy, work } from '../support/fillers.js'
import { lock, MachineDriver } from '../support/machine-driver.js'

const LEASE_MS = 20_000
const BY_CUSTOMER = { lock: { cel: 'input.customer' } }

function setUp(tasks, uses) {
  const driver = new MachineDriver()
  const { views } = driver.machine.workflows
  const { definition, ...operation } = deploy('w', tasks)
  const own = uses && { uses: [uses] }
  driver.do({ ...operation, definition: JSON.stringify({ ...JSON.parse(definition), ...own }) })
  const registration = work('worker', Object.keys(tasks), 8)
  let worker = driver.client({ ttl: LEASE_MS })
  worker.do(registration)
  const admin = driver.client()
  const run = (id = 'r') => views.getRun(id)
  const incidents = () => [...views.listIncidents([''], { after: 0 })([])].flatMap((entry) => entry.items())
  return {
    driver,
    admin,
    run,
    incidents,
    start: (id = 'r', input = { customer: 'ann' }) =>
      admin.do({ type: 'start-run', workflow: 'w', id, input: JSON.stringify(input) }),
    jobs: (id) => run(id).jobs.map(({ taskPlan, row }) => `${taskPlan.name} ${row.state}`),
    resolve: (as) => admin.do({ type: 'resolve-incident', incident: incidents()[0].id, as }),
    finish: ({ row } = run().jobs[0]) =>
      worker.do({
        type: 'task-done',
        identity: registration.identity,
        attempt: [row.run, row.stage, row.fence],
        output: '1',
      }),
    relinquish: () => worker.do({ type: 'relinquish', position: run().jobs[0].row.position }),
    reconnect: () => (worker = driver.client()),
  }
}

t.test('a run holds its lock from before its first task until it has been undone', async (t) => {
  const tasks = { a: { undo: 'u' }, b: { after: 'a' }, u: {} }
  const { driver, admin, run, start, jobs, finish, relinquish } = setUp(tasks, BY_CUSTOMER)
  const client = driver.request([lock('ann')], 'client')
  start()
  start('second')
  start('other', { customer: 'bob' })
  t.same([run().phase, jobs(), jobs('other')], ['acquiring', [], ['a running']])
  client.finish()
  t.same([run().phase, driver.holdersOf('lock/ann')], [null, ['r']])
  finish()
  admin.do({ type: 'cancel-run', id: 'r' })
  t.same([run().phase, jobs()], ['undoing', ['b revoked']])
  relinquish()
  t.same([jobs(), driver.holdersOf('lock/ann')], [['u running'], ['r']])
  finish()
  t.same([run().row.status, run().grant, jobs('second')], ['cancelled', undefined, ['a running']])
})

t.test('a long line of runs has one request, and a cancelled run leaves it', async (t) => {
  const { driver, admin, run, start, finish } = setUp({ a: {} }, BY_CUSTOMER)
  for (let at = 0; at < 50; at++) start(`r${at}`)
  t.equal(driver.machine.counts.waiters, 1)
  for (const id of ['r1', 'r3']) admin.do({ type: 'cancel-run', id })
  const served = []
  for (let id; ([id] = driver.machine.counts.sessions > 0 ? driver.holdersOf('lock/ann') : []), id;) {
    served.push(id)
    finish(run(id).jobs[0])
  }
  t.same([served.slice(0, 3), served.length, run('r1').row.status], [['r0', 'r2', 'r4'], 48, 'cancelled'])
})

for (const as of ['retry', 'fail']) {
  t.test(`a revoked grant stops the tasks and opens an incident, which is resolved with ${as}`, async (t) => {
    const tasks = { a: { undo: 'u' }, b: { after: 'a' }, u: {} }
    const { driver, run, start, jobs, finish, relinquish, incidents, resolve } = setUp(tasks, BY_CUSTOMER)
    start()
    finish()
    const [waiter, { fence }] = [driver.request([lock('ann')], 'client'), run().grant]
    t.equal(driver.resolve({ fence }, 'abort', 'lock/ann').status, 'ok')
    t.same([jobs(), waiter.granted()], [['b revoked', 'b barred'], undefined], 'the lock waits for the handler')
    relinquish()
    t.ok(waiter.granted())
    t.match(incidents(), [{ runId: 'r', task: null, kind: 'uses', cause: /was revoked/ }])
    resolve(as)
    t.same([jobs(), incidents()], [[as === 'retry' ? 'b barred' : 'u barred'], []])
    waiter.finish()
    t.ok(run().grant.fence > fence)
    finish()
    t.same([run().row.status, run().grant], [as === 'retry' ? 'done' : 'failed', undefined])
  })
}

t.test('undoing that cannot get its grant can be given up', async (t) => {
  const tasks = { a: { undo: 'u' }, b: { after: 'a', user: 'clerk' }, u: {} }
  const { driver, admin, run, start, finish, relinquish, resolve } = setUp(tasks, BY_CUSTOMER)
  start()
  finish()
  admin.do({ type: 'cancel-run', id: 'r' })
  driver.resolve(run().grant, 'abort', 'lock/ann')
  relinquish()
  resolve('fail')
  t.match(driver.machine.workflows.resultOf([''], run().row.number), { status: 'cancelled', notUndone: ['a'] })
})

t.test('a name that cannot be computed, and a task that needs the lock of its run, get incidents', async (t) => {
  const { start, incidents, resolve, run } = setUp({ a: { retry: 1, uses: { lock: 'ann' } } }, BY_CUSTOMER)
  start('bad', {})
  start()
  t.match(incidents(), [
    { runId: 'bad', kind: 'uses', cause: /no key "customer"/ },
    { runId: 'r', task: 'a', cause: /the run "r" holds "lock\/ann" until it ends/ },
  ])
  t.match(resolve('skip'), { error: { code: 'INVALID' } })
  resolve('fail')
  t.same([run('bad').row.status, incidents().length], ['failed', 1])
})

t.test("a workflow's own uses are checked when it is deployed", async (t) => {
  const check = (uses, a = {}) => readWorkflow(JSON.stringify({ workflow: 'w', uses, tasks: { a } }))
  t.throws(() => check({ lock: 'x' }, { uses: { lock: 'x' } }), /the whole run holds this already/)
  t.throws(() => check([{ lock: 'x' }, { lock: 'x' }]), /named twice/)
  t.throws(() => check({ lock: { cel: 'output.a' } }), /does not come before/)
  t.ok(check({ rate: 'x' }, { uses: { rate: 'x' } }), 'a rate is only spent, and not held')
})

for (const recoverWithin of [undefined, '1m']) {
  t.test(`a vanished worker's late result is undone, with recoverWithin ${recoverWithin}`, async (t) => {
    const { driver, admin, run, start, jobs, finish, incidents, reconnect } = setUp({
      a: { undo: 'u', recoverWithin },
      u: {},
    })
    start()
    const [job] = run().jobs
    admin.do({ type: 'cancel-run', id: 'r' })
    driver.elapse(LEASE_MS)
    t.same(
      incidents().map(({ kind }) => kind),
      recoverWithin ? [] : ['outcome'],
    )
    reconnect()
    t.equal(finish(job).verdict, 'accepted')
    t.same([jobs(), incidents()], [['u queued'], []])
  })
}
