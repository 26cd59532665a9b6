// Tasks with `run`, on the machine. Each entry is also applied by a machine that is restored from the stored rows.
import t from 'tap'
import { DelegatingMachine } from '../support/delegating-machine.js'
import { lock, MachineDriver } from '../support/machine-driver.js'

const TASKS = ['x', 'y', 'unx', 'b', 'u']

function begin(tasks, childTasks = { x: {} }, { input = { n: 1 }, child, parent } = {}) {
  const m = new DelegatingMachine(tasks, parent)
  m.deployOther('c', childTasks, child)
  const worker = m.worker(TASKS)
  m.start('r', input)
  return { m, worker }
}

/** For the tests that have thousands of runs, where a restore before each entry would take too long. */
class UncheckedMachine extends DelegatingMachine {
  apply(...commands) {
    return MachineDriver.prototype.apply.apply(this, commands)
  }
}

t.test("a child gets its parent's input or a computed one, and its output is the task's", async (t) => {
  const { m, worker } = begin({
    a: { run: 'c' },
    each: { after: 'a', forEach: '["p", "q"]', run: 'c', input: { item: 'item', sum: 'input.n + index * 0.5' } },
  })
  const { child } = m.view().tasks.a
  t.match(m.view(child), { workflow: 'c', parent: { runId: 'r', task: 'a' } })
  t.match(m.drain(worker), [
    { runId: child, input: { n: 1 }, parent: { runId: 'r', task: 'a', index: undefined } },
    { input: { item: 'p', sum: 1 }, parent: { task: 'each', index: 0 }, index: undefined },
    { input: { item: 'q', sum: 1.5 }, parent: { index: 1 } },
  ])
  t.strictSame(m.view().output, { a: { x: 'x' }, each: [{ x: 'x' }, { x: 'x' }] })
  const { error } = m.admin.do({ type: 'start-run', workflow: 'c', id: child, input: '{"n":1}' })
  t.match(error, { code: 'INVALID', message: /child runs/ })
  m.must({ type: 'remove-run', id: 'r' })
  m.must({ type: 'remove-runs' })
  t.same([m.tables().has('child'), m.machine.memory.usedBy('runs')], [false, 0])
})

t.test('a child that fails or is cancelled fails the attempt, and a retry starts a new child', async (t) => {
  const { m, worker } = begin({ a: { run: 'c', retry: { attempts: 2 } } })
  const [first] = worker.take()
  worker.fail(first, true)
  t.equal(m.states().a, 'running', "the parent waits while the child's incident is open")
  m.resolve(m.incidents()[0], 'fail')
  t.match(m.admin.do({ type: 'restart-run', id: first.runId }).error, { message: /is a child run/ })
  m.settle(500)
  const [second] = worker.take()
  t.not(second.runId, first.runId)
  m.cancel(second.runId)
  m.relinquish(worker)
  t.match(m.incidents(), [{ runId: 'r', cause: `its child run "${second.runId}" was cancelled` }])
})

t.test('a child that cannot be started opens an incident, and runs no alternate', async (t) => {
  const tasks = (a) => ({ a: { run: 'c', alternate: 'b', ...a }, b: {} })
  const causeOf = ({ m, worker }) => (t.same(worker.take(), []), m.incidents()[0].cause)
  t.match(causeOf(begin(tasks({ input: 'input.other' }))), /has no key "other"/)
  t.match(causeOf(begin(tasks(), undefined, { child: { input: { n: 'string' } } })), /input.n must be text/)
  const missing = begin(tasks({ run: 'later' }))
  const { m, worker } = missing
  t.match(causeOf(missing), /there is no workflow named "later"/)
  m.deployOther('later', { x: {} })
  m.must({ type: 'set-limits', limits: { runs: 1 } })
  m.resolve(m.incidents()[0], 'retry')
  t.match(causeOf(missing), /the cluster has its 1 runs/)
  m.must({ type: 'set-limits', limits: { runs: 10 } })
  m.resolve(m.incidents()[0], 'retry')
  m.drain(worker)
  t.equal(m.view().status, 'done')
  m.must({ type: 'retire', workflow: 'later' })
  m.start('r2')
  t.match(causeOf(missing), /has been retired/)
})

t.test("the deploying token must cover the child's workflow", async (t) => {
  const { versions } = new DelegatingMachine({ a: {} }).machine.workflows.components
  const deploy = (run) => {
    const definition = JSON.stringify({ workflow: 'shop-a', tasks: { a: { run } } })
    return versions.deploy({ definition, validated: true }, { kind: 'client', prefixes: ['shop-'], roles: [] })
  }
  t.throws(() => deploy('bank'), { code: 'FORBIDDEN' })
  t.equal(deploy('shop-b'), 1)
})

t.test('a cancelled parent undoes its own tasks and ends only after its child has undone', async (t) => {
  const { m, worker } = begin(
    { b: { undo: 'u' }, a: { after: 'b', run: 'c' }, u: {} },
    { x: { undo: 'unx' }, y: { after: 'x', sleep: '1h' }, unx: {} },
  )
  m.drain(worker)
  m.cancel()
  const [undo, ...others] = worker.take()
  t.match([undo, others.length, m.view().status], [{ task: 'unx' }, 0, 'running'])
  worker.done(undo)
  t.match(m.view(undo.runId), { status: 'cancelled', cause: /its parent "r" stopped it: the run was cancelled/ })
  t.match(m.drain(worker), [{ task: 'u' }])
  t.equal(m.view().status, 'cancelled')
})

t.test('a timeout cancels the child, and the grant and the alternate wait for its worker', async (t) => {
  const { m, worker } = begin({ a: { run: 'c', timeout: '5s', alternate: 'b', uses: [{ lock: 'l' }] }, b: {} })
  const [job] = worker.take()
  const other = m.request([lock('l')], 'other')
  m.settle(5000)
  t.same([job.holds, m.view(job.runId).status, worker.take(), other.granted()], [true, 'cancelled', [], undefined])
  m.relinquish(worker)
  t.match([worker.take(), other.granted()?.type], [[{ task: 'b' }], 'granted'])
})

t.test('a child is kept until its parent has its result, which counts even after a cancel', async (t) => {
  const child = { retention: '1s' }
  const { m, worker } = begin({ a: { run: 'c', undo: 'u' }, u: {} }, { x: { timeout: '1s' } }, { child })
  const [{ runId }] = worker.take()
  m.settle(1000)
  m.settle(500)
  worker.done(worker.take()[0])
  m.settle(2000)
  t.equal(m.view(runId).status, 'done', 'the first attempt has yet to stop')
  t.equal(m.admin.do({ type: 'remove-run', id: runId }).status, 'failed')
  m.cancel()
  m.relinquish(worker)
  t.match(m.drain(worker), [{ task: 'u', undoes: { output: { x: 'x' } } }])
  m.settle(2000)
  t.same([m.view().status, m.children()], ['cancelled', []])
})

t.test('a repeated child keeps only its latest run, and its timeout cancels that run', async (t) => {
  const { m, worker } = begin({ a: { run: 'c', until: 'output.a.x == "ok"', every: '1s', timeout: '10s' } })
  for (let count = 0; count < 5; count++) {
    t.equal(m.drain(worker).length, 1)
    m.settle(1000)
  }
  t.equal(m.children().length, 1)
  m.settle(5000)
  m.relinquish(worker)
  t.match([m.children()[0].row.status, m.incidents()], ['cancelled', [{ cause: /within the timeout/ }]])
  m.resolve(m.incidents()[0], 'retry')
  worker.done(worker.take().at(-1), 'ok')
  t.match(m.view(), { status: 'done', output: { a: { x: 'ok' } } })
})

t.test("a child's output that does not fit stays in the child", async (t) => {
  const { m, worker } = begin({ a: { run: 'c' }, b: { after: 'a', run: 'c' } }, { x: { forEach: 'range(10)' } })
  for (let jobs; (jobs = worker.take()).length > 0; m.settle())
    for (const job of jobs) worker.done(job, 'x'.repeat(250_000))
  t.match(m.incidents(), [{ task: 'b', cause: /keeps an output that has no room/ }])
  t.equal(m.view(m.view().tasks.b.child).output.x.length, 10)
})

t.test("a parent's revoked grant takes back its child's jobs, and the child may not wait for that grant", async (t) => {
  const parent = { uses: [{ lock: 'l' }] }
  const { m, worker } = begin(
    { a: { run: 'c' } },
    { x: {}, y: { after: 'x', uses: [{ lock: 'l' }], retry: { attempts: 1 } } },
    { parent },
  )
  t.match(worker.take(), [{ holds: true }])
  const other = m.request([lock('l')], 'other')
  m.revokeGrant('lock/l')
  t.notOk(other.granted())
  m.relinquish(worker)
  t.same([other.granted()?.type, worker.take()], ['granted', []])
  other.finish()
  m.resolve(m.incidents()[0], 'retry')
  t.match(m.drain(worker), [{ task: 'x' }])
  t.match(m.incidents(), [{ task: 'y', cause: /the run "r" holds "lock\/l"/ }])
})

t.test('endless recursion ends in an incident at a fixed depth', async (t) => {
  const m = new DelegatingMachine({ a: { run: 'w' } })
  m.start()
  t.match([m.children().length, m.incidents()], [16, [{ cause: /nested at most 16 deep/ }]])
  m.cancel()
  t.ok(m.views.allRuns().every(({ row }) => row.status === 'cancelled'))
})

t.test('recursion through forEach is bounded, in short entries, and a cancel clears it', async (t) => {
  for (const a of [{ forEach: 'range(2)' }, { forEach: 'range(20000)', concurrency: 1000 }]) {
    const m = new UncheckedMachine({ a: { ...a, run: 'w' } })
    m.must({ type: 'set-limits', limits: { runs: 4000, memoryBytes: 64 * 2 ** 20 } })
    m.admin.do({ type: 'start-run', workflow: 'w', id: 'r', input: 'null' })
    t.ok(m.children().length < 600)
    m.settle()
    t.ok(m.children().length <= 1000)
    t.ok(m.machine.memory.used < 32 * 2 ** 20, String(m.machine.memory.used))
    t.ok(m.incidents().some(({ cause }) => /below (it|one run)/.test(cause)))
    m.cancel()
    t.same([m.view().status, m.incidents().length], ['cancelled', 0])
  }
})

t.test('only the newest ended children of a fan-out are kept', async (t) => {
  const m = new UncheckedMachine({ a: { forEach: 'range(1500)', run: 'c' } })
  m.deployOther('c', { x: { when: 'has(input.absent)' } })
  m.start()
  t.same([m.view().output.a.length, m.children().length], [1500, 1000])
})

t.test('a child that needs what its parent task holds gets an incident', async (t) => {
  const uses = [{ lock: 'l' }]
  const cause = /the task "a" of the run "r" holds "lock\/l" until it ends/
  for (const fanOut of [{}, { forEach: '[1]' }]) {
    const parent = { a: { run: 'c', uses, ...fanOut } }
    t.match(begin(parent, { x: { uses, retry: { attempts: 1 } } }).m.incidents(), [{ task: 'x', cause }])
    t.match(begin(parent, { x: {} }, { child: { uses } }).m.incidents(), [{ kind: 'uses', cause }])
    t.same(begin(parent, { x: { uses: [{ lock: 'other' }] } }).m.incidents(), [])
  }
})
