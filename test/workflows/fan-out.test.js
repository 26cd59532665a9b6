// Tasks with `forEach`, on the machine. Each entry is also applied by a machine that is restored from the stored rows.
import t from 'tap'
import { readWorkflow } from '#src/spec/workflow/read.js'
import { DelegatingMachine } from '../support/delegating-machine.js'
import { lock } from '../support/machine-driver.js'
import { setUpCluster } from '../support/messaging.js'
import { setUpWorkflow } from '../support/workflows.js'

const indexesOf = (jobs) => jobs.map(({ index }) => index)

function begin(tasks, input, rest) {
  const m = new DelegatingMachine(tasks, rest)
  const worker = m.worker(Object.keys(tasks))
  m.start('r', input)
  return { m, worker }
}

t.test('items run at most `concurrency` at once, and the results are in the order of the list', async (t) => {
  const list = ['a', { b: [1.5, null] }, 3, null]
  const { m, worker } = begin({ a: { forEach: 'input', concurrency: 2 }, b: { after: 'a' } }, list)
  const [first, second, ...none] = worker.take()
  t.match([first, second, none.length], [{ item: 'a', index: 0, input: list }, { item: list[1], index: 1 }, 0])
  worker.done(second, 'B')
  const [third] = worker.take()
  t.same(m.view().tasks.a.items, { total: 4, done: 1, open: 2, incidents: 0, concurrency: 2 })
  t.same(
    m.items('a').map(({ state }) => state),
    ['running', 'done', 'running', 'waiting'],
  )
  t.same(indexesOf(m.items('a', { open: true, after: 0 })), [2])
  worker.done(third, 'C')
  const [fourth] = worker.take()
  t.equal(new Set([first, second, third, fourth].map(({ key }) => key)).size, 4)
  worker.done(fourth, null)
  worker.done(first, 'A')
  t.equal(worker.done(first, 'A').verdict, 'accepted', 'a repeated report gets the same verdict')
  t.strictSame(m.drain(worker)[0].output, { a: ['A', 'B', 'C', null] })
  t.equal(m.view().status, 'done')
  m.must({ type: 'remove-run', id: 'r' })
  t.same(
    [...m.tables()].filter((name) => /fan-out|task|job/.test(name)),
    [],
  )
  t.same([m.machine.memory.usedBy('runs'), m.views.counts().bytes], [0, 0])
})

t.test('an empty list gives [], and range and flatten build lists', async (t) => {
  const { m, worker } = begin({
    none: { forEach: '[]' },
    pages: { forEach: 'range(2)' },
    ids: { after: 'pages', forEach: 'flatten(output.pages) + [9]' },
  })
  for (const job of worker.take()) worker.done(job, [job.item, job.item + 10])
  t.same(
    m.drain(worker).map(({ item }) => item),
    [0, 10, 1, 11, 9],
  )
  t.strictSame(m.view().output.none, [])
})

t.test('a list that is at fault opens an incident on the task, and runs no alternate', async (t) => {
  for (const [forEach, input, cause] of [
    ['input.x', { x: 'abc' }, /forEach: .*needs a list, but input.x is the text "abc"/],
    ['input.x', {}, /has no key "x"/],
    ['range(input)', 100_001, /from 0 to 100000/],
    ['range(input) + [1]', 100_000, /100001 elements/],
    ['flatten(input)', [1], /each element of flatten\(\) needs a list/],
    ['[[input, input]]', 'x'.repeat(200_000), /element at index 0 is larger/],
    [`[${Array(30).fill('input')}]`, 'x'.repeat(200_000), /the list is larger/],
  ]) {
    const { m, worker } = begin({ a: { forEach, alternate: 'b' }, b: {} }, input)
    t.match([m.incidents(), worker.take().length], [[{ task: 'a', index: undefined, cause }], 0])
    m.resolve(m.incidents()[0], 'complete', [1])
    t.match(m.view(), { status: 'done', output: { a: [1] } })
  }
})

t.test('each item has its own attempts, alternate and incident', async (t) => {
  const { m, worker } = begin({ a: { forEach: '[7, 8, 9]', retry: { attempts: 2 }, alternate: 'b' }, b: {} })
  const [first, second, third] = worker.take()
  worker.fail(first)
  m.settle(500)
  const [again] = worker.take()
  t.match(again, { task: 'a', index: 0, attempt: 2, key: first.key })
  worker.fail(again)
  worker.fail(second, true)
  worker.fail(third, true)
  const alternates = worker.take()
  t.match(
    alternates,
    [7, 8, 9].map((item) => ({ task: 'b', item })),
  )
  worker.done(alternates[0], 'by b')
  for (const job of alternates.slice(1)) worker.fail(job, true)
  t.match([m.incidents('r'), m.view().incidents], [[{ index: 1 }, { index: 2 }], 2])
  t.match(m.items('a', { open: true }), [{ state: 'incident', item: 8, cause: /failed too/ }, { item: 9 }])
  const [retried, completed] = m.incidents()
  m.resolve(completed, 'complete', 'by hand')
  m.resolve(retried, 'retry')
  t.match(m.drain(worker), [{ key: second.key }])
  t.strictSame(m.view().output, { a: ['by b', 'a', 'by hand'] })
  const events = m.view('r', 'history')
  t.match(
    events.find(({ cause }) => /by hand/.test(cause)),
    { task: 'a', index: 2, type: 'done' },
  )
})

t.test('each item has its own grant, timeout, transaction and sleep', async (t) => {
  const uses = [{ lock: { cel: 'input.prefix + item' } }]
  const { m, worker } = begin(
    {
      a: { forEach: '["x", "x", "y"]', uses, timeout: '5s', transactional: true },
      b: { after: 'a', forEach: '[1000, 3000]', sleep: { cel: 'item' } },
    },
    { prefix: 'p', padding: 'x'.repeat(2000) },
  )
  const [first, third] = worker.take()
  t.same(indexesOf([first, third]), [0, 2])
  t.equal(worker.done(third, 2).verdict, 'commit')
  worker.confirm(third)
  m.settle(5000)
  m.relinquish(worker)
  m.settle(500)
  t.same(
    m
      .drain(worker)
      .map(({ index, duty }) => `${duty} ${index}`)
      .sort(),
    ['rollback 0', 'run 0', 'run 1'],
  )
  m.settle(2999)
  t.match(m.view().tasks.b.items, { done: 1, open: 1 })
  t.equal(worker.done(first).verdict, 'refused', 'an attempt that has lost is told so after its item has closed')
  m.settle(1)
  t.strictSame(m.view().output, { a: ['a', 'a', 2], b: [null, null] })
})

t.test('results that outgrow the run are kept, and a retry runs the other items', async (t) => {
  const { m, worker } = begin({ a: { forEach: 'range(20)', concurrency: 2 } })
  const big = 'x'.repeat(250_000)
  const finishAll = () => {
    for (let jobs; (jobs = worker.take()).length > 0; m.settle())
      for (const job of jobs) t.equal(worker.done(job, big).verdict, 'accepted')
  }
  finishAll()
  t.match(m.incidents(), [{ cause: /results of 18 of the 20 items/ }])
  m.resolve(m.incidents()[0], 'retry')
  finishAll()
  t.equal(m.items('a').filter(({ output }) => output === big).length, 20)
  m.resolve(m.incidents()[0], 'complete', 'stored')
  t.match(m.view(), { status: 'done', output: { a: 'stored' } })
})

t.test('opening and cancelling many items is spread over entries, and no item begins after the cancel', async (t) => {
  const m = new DelegatingMachine({ a: { forEach: 'range(5000)', concurrency: 600 } })
  m.admin.do({ type: 'start-run', workflow: 'w', id: 'r', input: 'null' })
  t.ok(m.view().tasks.a.items.open <= 256)
  m.settle()
  t.equal(m.view().tasks.a.items.open, 600)
  m.admin.do({ type: 'cancel-run', id: 'r' })
  t.ok(m.view().tasks.a.items.open > 0)
  const worker = m.worker(['a'])
  m.settle()
  t.same([worker.take(), m.view().status], [[], 'cancelled'])
})

t.test('while memory is full, each queued item begins once, and a fan-out opens one item at a time', async (t) => {
  const m = new DelegatingMachine({ a: { forEach: 'range(30)', concurrency: 20 } })
  m.start()
  m.deployOther('ballast', { x: {} })
  for (const id of 'abcde') m.must({ type: 'start-run', workflow: 'ballast', id, input: `"${'x'.repeat(220_000)}"` })
  m.must({ type: 'set-limits', limits: { memoryBytes: 2 ** 20 } })
  const worker = m.worker(['a'], { concurrency: 4 })
  const first = worker.take()
  for (const job of first.toReversed()) worker.done(job)
  t.same([m.machine.memory.isFull, m.view().tasks.a.items.open], [true, 16])
  t.same(indexesOf([...first, ...m.drain(worker)]), [...Array(30).keys()])
  t.equal(m.view().status, 'done')
})

t.test('a pause holds the items back, and a migration waits for them', async (t) => {
  const tasks = { a: { forEach: 'range(3)', concurrency: 2 }, b: { after: 'a' } }
  const m = new DelegatingMachine(tasks)
  const worker = m.worker(['a'], { concurrency: 1 })
  m.start()
  const [first] = worker.take()
  m.pause()
  worker.done(first)
  t.same(worker.take(), [])
  m.deploy({ z: {}, ...tasks })
  t.match(m.dryRun().refusals, [/"a" has open items/])
  m.resume()
  t.same(indexesOf(m.drain(worker)), [1, 2])
  m.migrate()
  t.same([m.items('a').length, worker.done(first).verdict], [3, 'accepted'])
})

t.test('undoing runs for each item that is done, or asks if the outcome is unknown', async (t) => {
  const tasks = { a: { forEach: 'range(9)', concurrency: 3, undo: 'u', timeout: '5s' }, u: {} }
  const { m, worker } = begin(tasks)
  const [first, second, third] = worker.take()
  worker.done(first, 'one')
  const [fourth] = worker.take()
  m.cancel()
  worker.done(second, 'two')
  worker.fail(third)
  t.same(worker.take(), [], 'undoing waits for the last open item')
  m.settle(5000)
  m.relinquish(worker)
  t.match(m.drain(worker), [
    { task: 'u', item: 1, undoes: { task: 'a', key: second.key, outcome: 'done', output: 'two' } },
    { task: 'u', item: 0, undoes: { key: first.key, output: 'one' } },
  ])
  t.match([m.incidents(), m.view().status], [[{ task: 'u', index: 3, kind: 'outcome' }], 'running'])
  m.resolve(m.incidents()[0], 'retry')
  t.match(m.drain(worker), [{ index: 3, undoes: { key: fourth.key, outcome: 'unknown' } }])
  t.equal(m.view().status, 'cancelled')
})

t.test('a restart keeps the results that stand, and gives undone items new keys', async (t) => {
  for (const undo of [undefined, 'u']) {
    const { m, worker } = begin({ a: { forEach: 'range(3)', concurrency: 1, undo }, ...(undo && { u: {} }) })
    const [first] = worker.take()
    worker.done(first)
    const [second] = worker.take()
    worker.fail(second, true)
    m.resolve(m.incidents()[0], 'fail')
    m.drain(worker)
    t.equal(m.view().status, 'failed')
    m.must({ type: 'restart-run', id: 'r' })
    const jobs = m.drain(worker)
    t.same(indexesOf(jobs), undo ? [0, 1, 2] : [1, 2])
    t.equal(
      jobs.some(({ key }) => key === first.key || key === second.key),
      !undo,
    )
    t.match(m.view(), { status: 'done', output: { a: ['a', 'a', 'a'] } })
  }
})

t.test('giving up the undoing of one item leaves the task not undone, and rules out a restart', async (t) => {
  const { m, worker } = begin({ a: { forEach: 'range(2)', undo: 'u' }, b: { after: 'a' }, u: {} })
  for (const job of worker.take()) worker.done(job)
  worker.fail(worker.take()[0], true)
  m.resolve(m.incidents()[0], 'fail')
  const [second, first] = worker.take()
  worker.fail(second, true)
  m.resolve(m.incidents()[0], 'fail')
  worker.done(first)
  t.match(m.view(), { status: 'failed', notUndone: ['a'] })
  t.match(m.admin.do({ type: 'restart-run', id: 'r' }).error, { message: /only some items of "a"/ })
})

t.test("a run's revoked grant is passed on only after its items have stopped", async (t) => {
  const { m, worker } = begin({ a: { forEach: 'range(2)' } }, {}, { uses: [{ lock: 'l' }] })
  t.match(worker.take(), [{ holds: true }, { holds: true }])
  const other = m.request([lock('l')], 'other')
  m.revokeGrant('lock/l')
  t.notOk(other.granted())
  m.relinquish(worker)
  t.ok(other.granted())
  other.finish()
  m.resolve(m.incidents()[0], 'retry')
  t.same([indexesOf(m.drain(worker)), m.view().status], [[0, 1], 'done'])
})

t.test('a worker gets no items until it has said that it can run them', async (t) => {
  const m = new DelegatingMachine({ a: { forEach: '[1]' } })
  const worker = m.worker(['a'], { items: undefined })
  const { seq } = m.machine.workflows.components.workers.of(worker.client.lease)[0].row
  m.start()
  t.same(worker.take(), [])
  worker.client.do({ type: 'accept-items', worker: seq })
  t.equal(worker.take().length, 1)
})

t.test('a worker that started before the upgrade gets items after it', async (t) => {
  const { call, admin } = await setUpCluster({ version: 1 })
  const workflow = { workflow: 'w', tasks: { a: { forEach: '[1, 2]' } } }
  await call(admin.work({ a: ({ item }) => 2 * item }))
  await t.rejects(call(admin.deployWorkflow(workflow)), { message: /petrel upgrade/ })
  await call(admin.admin.upgrade())
  await call(admin.deployWorkflow(workflow))
  const run = await call(admin.startRun('w'))
  t.same((await call(run.result())).output, { a: [2, 4] })
})

t.test('the library reads long shared values once, and gives them to every item', async (t) => {
  const tasks = { first: { writes: 'd' }, other: {}, a: { after: 'first', forEach: 'input.list', reads: 'd' } }
  const { call, worker, start } = await setUpWorkflow(tasks)
  const list = Array.from({ length: 40 }, (_, index) => String(index).repeat(200))
  const inputs = new Set()
  const { errors } = await worker({
    first: ({ data }) => (data.d.set('data'), 'output'),
    other: () => 1,
    a: ({ item, index, input, output, data }) => (
      inputs.add(input),
      [item === input.list[index], output, data.d.get()]
    ),
  })
  const run = await start({ list })
  const expected = list.map(() => [true, { first: 'output' }, 'data'])
  t.strictSame((await call(run.result())).output.a, expected)
  t.same([inputs.size, Object.isFrozen([...inputs][0].list), errors], [1, true, []])
  t.match(await call(run.items('a', { after: 37, limit: 1 })), [{ index: 38, state: 'done' }])
  await t.rejects(call(run.items('first')), { code: 'INVALID', message: /has no forEach/ })
})

t.test('a definition that misuses the keys is refused', async (t) => {
  for (const [tasks, message] of [
    ['a: { concurrency: 2 }', /needs forEach/],
    ['a: { forEach: "1" }', /must be a list, but it is a number/],
    ['a: { forEach: item }', /evaluated once/],
    ['a: { forEach: input, when: index > 0 }', /evaluated once/],
    ['a: { priority: { cel: index } }', /only a task with forEach has index/],
    ['a: { forEach: input, user: boss }', /cannot have user/],
    ['a: { forEach: input, writes: d }', /cannot write/],
    ['a: { forEach: input, alternate: b }, b: { waitFor: s }', /each item of "a" cannot have waitFor/],
    ['a: { forEach: input, alternate: b }, b: { reads: d }', /only if "a" reads it too/],
    ['a: { alternate: b }, b: { forEach: input }', /an alternate cannot have forEach/],
    ['a: { forEach: input }, b: { after: a, when: output.a.ok }', /needs a map, but output.a is a list/],
    ['a: { forEach: input, run: c, concurrency: 1001 }', /at most 1000/],
    ['a: { input: input }', /needs run/],
    ['a: { run: c, transactional: true }', /cannot have transactional/],
    ['a: { run: c, priority: 1 }', /child's tasks/],
    ['a: { run: c, input: { x: output.b } }', /unknown task "b"/],
  ])
    t.throws(() => readWorkflow(`{ workflow: w, tasks: { ${tasks} } }`), { message }, tasks)
})
