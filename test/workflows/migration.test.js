import t from 'tap'
import { lock } from '../support/machine-driver.js'
import { OperatedMachine } from '../support/operated-machine.js'
import { setUpWorkflow } from '../support/workflows.js'

const tasksOf = (jobs) => jobs.map(({ task }) => task)

t.test('reports reach the right tasks after their indexes have changed, and keys stay', async (t) => {
  const m = new OperatedMachine({ a: {}, b: { retry: { backoff: 0 } }, gone: {} })
  m.start()
  const worker = m.worker(['a', 'b', 'gone', 'extra'])
  const [a, b, gone] = worker.take()
  worker.done(gone)
  m.deploy({ extra: { after: 'a' }, b: { retry: { backoff: 0 } }, a: {} })
  t.same(m.dryRun(), { from: 1, to: 2, added: ['extra'], removed: ['gone'], changed: [], refusals: [] })
  t.equal(m.view().version, 1)
  m.migrate()
  m.migrate()
  worker.fail(b)
  m.settle()
  const [again] = worker.take()
  t.match(again, { task: 'b', key: b.key, attempt: 2, version: 2 })
  m.deploy({ gone: {}, a: {}, extra: { after: 'a' }, b: {} })
  m.migrate(3)
  t.equal(worker.done(gone).verdict, 'forgotten', 'a new task of the same name does not get the old result')
  t.same([worker.done(a).verdict, worker.done(again).verdict], ['accepted', 'accepted'])
  t.same(tasksOf(m.drain(worker)), ['gone', 'extra'])
  t.match(m.view(), { status: 'done', version: 3, output: { a: 'a', b: 'b', gone: 'gone', extra: 'extra' } })
  t.equal(m.view('r', 'history').filter(({ task, type }) => task === 'gone' && type === 'done').length, 2)
  t.equal(m.machine.workflows.components.versions.allOf('w').size, 1, 'the versions without runs are removed')
})

t.test('a late result is adopted, and a commit keeps the id of its attempt', async (t) => {
  const tasks = { pay: { transactional: true }, slow: { timeout: 100, retry: { backoff: '1m' } } }
  const m = new OperatedMachine(tasks)
  m.start()
  const worker = m.worker(['pay', 'slow'])
  const [pay, slow] = worker.take()
  t.equal(worker.done(pay).verdict, 'commit')
  m.settle(100)
  worker.confirm(pay, 'the store is away')
  m.deploy({ first: { user: 'x' }, slow: tasks.slow, pay: tasks.pay })
  m.migrate()
  m.settle(1000)
  t.match(m.drain(worker), [{ duty: 'commit', id: pay.id, key: pay.key }])
  t.equal(worker.done(slow).verdict, 'accepted')
  t.same(m.states(), { first: 'offered', slow: 'done', pay: 'done' })
})

t.test('a waiting job asks again with its new settings, of the workers of its new version', async (t) => {
  const m = new OperatedMachine({ a: { uses: { lock: 'old' }, fair: 'x' } })
  m.request([lock('old')], 'holder')
  m.start()
  const [old, fresh] = [1, 2].map((version) => m.worker(['a'], { workflow: 'w', versions: [version] }))
  m.deploy({ a: { uses: { lock: 'new' } } })
  m.migrate()
  t.same([m.machine.counts.waiters, m.holdersOf('lock/new')], [0, ['r/a']])
  t.same([old.take(), tasksOf(m.drain(fresh))], [[], ['a']])
})

t.test('a job that is fetched after the migration has the version for which its worker was chosen', async (t) => {
  const m = new OperatedMachine({ a: {}, b: { after: 'a' } })
  m.start()
  const old = m.worker(['a', 'b'], { workflow: 'w', versions: [1] })
  old.done(old.take()[0])
  m.deploy({ b: {} })
  t.match(m.dryRun().refusals, [/"b" is running with the output of "a"/])
  m.deploy({ a: {}, b: { after: 'a' }, c: { user: 'x' } })
  m.migrate(3)
  t.match(old.take(), [{ task: 'b', version: 1, output: { a: 'a' } }])
})

t.test('a corrected condition is evaluated again, and a paused run stays paused', async (t) => {
  const m = new OperatedMachine({ a: { when: 'input.amuont > 1' } })
  m.start('r', { amount: 2 })
  m.pause()
  m.deploy({ a: { when: 'input.amount > 1' } })
  m.migrate()
  t.match(m.view(), { phase: 'paused', incidents: 0, tasks: { a: { state: 'waiting' } } })
  m.resume()
  t.same(m.states(), { a: 'queued' })
})

t.test('signals, repeats, claims and undo tasks go on under the new version', async (t) => {
  const tasks = {
    charge: { undo: 'refund' },
    poll: { until: 'output.poll == 2', every: '100ms' },
    hear: { waitFor: 's' },
    ask: { user: 'x' },
    refund: {},
  }
  const m = new OperatedMachine(tasks, { uses: { lock: 'l' } })
  m.start()
  const worker = m.worker(['charge', 'poll', 'refund', 'credit'])
  const [charge, poll] = worker.take()
  worker.done(charge)
  worker.done(poll, 1)
  m.must({ type: 'claim', run: 'r', task: 'ask', by: 'ann' })
  const { ask, hear } = tasks
  m.deploy({ ask, hear, credit: {}, poll: tasks.poll, charge: { undo: 'credit' } }, { uses: { lock: 'l' } })
  m.migrate()
  t.equal(worker.done(poll, 1).verdict, 'accepted', 'a repeated report of an earlier iteration')
  m.settle(100)
  const [second] = worker.take()
  t.match(second, { task: 'poll', iteration: 2 })
  worker.done(second, 2)
  m.must({ type: 'signal-run', run: 'r', name: 's', body: '7' })
  t.match(m.states(), { ask: 'claimed', hear: 'done', poll: 'done' })
  m.must({ type: 'cancel-run', id: 'r' })
  t.match(m.drain(worker), [{ task: 'credit', undoes: { key: charge.key } }])
  t.equal(m.view().status, 'cancelled')
})

t.test('a run that does not fit is refused with the reason, and is left as it is', async (t) => {
  const tasks = {
    done: { undo: 'back', writes: 'd' },
    back: {},
    live: {},
    ask: { user: 'x' },
    later: { after: 'live', waitFor: 's' },
  }
  const without = (...names) => Object.fromEntries(Object.entries(tasks).filter(([name]) => !names.includes(name)))
  const cases = [
    [/"ask" has not finished, and version 2 has no task of that name/, without('ask')],
    [/"live" is a worker's task, but in version 2 it is a person's task/, { ...tasks, live: { user: 'x' } }],
    [/it is a worker's task with transactional/, { ...tasks, live: { transactional: true } }],
    [/and an alternate of "live"/, { ...without('ask'), ask: { user: 'x' }, live: { alternate: 'ask' } }],
    [/"done" is done, and version 2 has no task to undo it/, { ...without('back'), done: { writes: 'd' } }],
    [/"done" is done, and version 2 has no task to undo it/, without('back', 'done')],
    [/"ask" has not finished, and in version 2 it has another "user"/, { ...tasks, ask: { user: 'y' } }],
    [/"live" has an attempt under way.* other "uses"/, { ...tasks, live: { uses: { lock: 'l' } } }],
    [/"live" has begun, but in version 2 it comes after "ask"/, { ...tasks, live: { after: ['ask', 'done'] } }],
    [/no task waits for the signal "s"/, without('later')],
    [/the workflow's own uses differ/, tasks, { uses: { lock: 'l' } }],
    [/input.n must be text/, tasks, { input: { n: 'string' } }],
    [/the data object "d"/, tasks, { data: { d: { schema: { n: 'string' } } } }],
  ]
  for (const [reason, next, rest] of cases) {
    const m = new OperatedMachine(tasks)
    m.start('r', { n: 1 })
    const worker = m.worker(['done', 'live'])
    worker.done(worker.take()[0], 1, [{ name: 'd', value: '{"n":1}' }])
    m.must({ type: 'signal-run', run: 'r', name: 's', body: '7' })
    m.deploy(next, rest)
    const before = m.view()
    t.match(m.dryRun().refusals, [reason])
    t.match(m.admin.do({ type: 'migrate-run', id: 'r', version: 2 }).error, { code: 'INVALID', message: reason })
    t.same(m.view(), before)
  }
})

t.test('the library migrates all runs of a workflow, and reports those that stay', async (t) => {
  const { call, admin, start, worker } = await setUpWorkflow({ a: {} })
  const [first] = await call(Promise.all(Array.from({ length: 70 }, (_, n) => admin.startRun('w', { input: { n } }))))
  const odd = await start({ n: 'text' }, 'odd')
  await call(admin.deployWorkflow({ workflow: 'w', input: { n: 'integer' }, tasks: { a: {}, b: { after: 'a' } } }))
  const expected = { to: 2, migrated: 70, refused: [{ id: 'odd', reason: /input.n must be a whole number/ }] }
  t.match(await call(admin.migrateRuns('w', { dryRun: true })), expected)
  t.equal((await call(first.describe())).version, 1)
  t.match(await call(admin.migrateRuns('w', { by: 'ann' })), expected)
  t.equal((await call(admin.migrateRuns('w'))).migrated, 0)
  await t.rejects(call(odd.migrate()), { code: 'INVALID', message: /cannot be migrated/ })
  await t.rejects(call(first.migrate({ version: 1 })), { code: 'INVALID', message: /older than the run's/ })
  await call(first.pause({ by: 'ann' }))
  await worker({ a: ({ version }) => version, b: () => 'b' })
  t.same((await call(odd.result())).output, { a: 1 })
  await call(first.resume())
  t.same((await call(first.result())).output, { a: 2, b: 'b' })
})

t.test('a pause holds items back, a child goes on, and a fan-out must finish before a migration', async (t) => {
  const m = new OperatedMachine({ inner: {} }, { workflow: 'part' })
  const tasks = { each: { forEach: 'input.items', concurrency: 1 }, child: { run: 'part' } }
  m.deploy(tasks)
  m.start('r', { items: [1, 2] })
  const worker = m.worker(['each'], { items: true })
  m.pause()
  t.same([m.drain(worker).length, worker.take()], [1, []])
  m.deploy({ last: { user: 'x' }, child: tasks.child, each: tasks.each })
  t.match(m.dryRun().refusals, [/"each" has open items/])
  m.resume()
  t.equal(m.drain(worker).length, 1)
  m.pause()
  m.migrate()
  t.same(tasksOf(m.drain(m.worker(['inner']))), ['inner'])
  t.same(m.view().output, { each: ['each', 'each'], child: { inner: 'inner' } })
})
