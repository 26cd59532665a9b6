// Workflow features in combination. `SEEDS=2000 node test/workflows/combinations.test.js` searches for longer.
import t from 'tap'
import { DelegatingMachine } from '../support/delegating-machine.js'
import { seeds } from '../support/random-protocol.js'
import { WorkflowFuzzer } from '../support/workflow-fuzz/fuzzer.js'

const HOUR_MS = 3_600_000
const DAY_MS = 24 * HOUR_MS

/** Returns a machine whose admin's lease outlasts the waits of these tests, with a worker for all its tasks. */
function startWith(tasks, input) {
  const m = new DelegatingMachine(tasks)
  m.admin = m.client({ ttl: DAY_MS })
  const worker = m.worker(Object.keys(tasks), { ttl: DAY_MS })
  m.start('r', input)
  return { m, worker }
}

t.test('random workflows under random operations stay safe, can be ended, and leave nothing behind', async (t) => {
  for (const seed of seeds(8)) {
    const fuzzer = new WorkflowFuzzer(seed)
    try {
      fuzzer.disturb(300)
      fuzzer.finish()
      fuzzer.clear()
    } catch (error) {
      t.comment(fuzzer.log.slice(-60).join('\n'))
      t.error(error, `seed ${seed}`)
    }
  }
  t.pass('every seed has run')
})

for (const [kind, forEach, verdict] of [
  ['task', undefined, 'accepted'],
  ['item', '[1]', 'forgotten'],
])
  t.test(`a committed ${kind} is not told to roll back when it reports again after a restart`, async (t) => {
    const { m, worker } = startWith({ a: { transactional: true, undo: 'u', forEach }, b: { after: 'a' }, u: {} })
    const [first] = worker.take()
    worker.done(first)
    worker.confirm(first)
    m.settle()
    worker.fail(worker.take()[0], true)
    m.resolve(m.incidents()[0], 'fail')
    m.drain(worker)
    m.must({ type: 'restart-run', id: 'r' })
    t.equal(worker.done(first).verdict, verdict, 'while the task runs again')
    m.drain(worker)
    t.equal(m.view().status, 'done')
    t.equal(worker.done(first).verdict, verdict, 'after it has its new result')
  })

for (const [kind, forEach] of Object.entries({ task: undefined, item: '[1]' }))
  t.test(`a hung ${kind} without a timeout holds up the undoing for an hour, and then gets an incident`, async (t) => {
    const { m, worker } = startWith({ a: { undo: 'u', forEach }, u: {} })
    m.settle(2 * HOUR_MS)
    m.cancel()
    m.settle(HOUR_MS - 1)
    t.same([m.states().a, m.incidents()], ['running', []])
    m.settle(1)
    m.relinquish(worker)
    t.match(m.incidents(), [{ task: 'u', kind: 'outcome' }])
    m.resolve(m.incidents()[0], 'skip')
    t.equal(m.view().status, 'cancelled')
  })

t.test('attemptTimeout ends one hung attempt of a repeated task, and the repetition goes on', async (t) => {
  const { m, worker } = startWith({ a: { until: 'output.a == 1', every: 0, timeout: '30d', attemptTimeout: '5s' } })
  const [hung] = worker.take()
  t.equal(hung.timeoutMs, 5000)
  m.settle(5000)
  m.settle(60_000)
  const [next] = worker.take()
  t.match(next, { key: hung.key, attempt: 2 })
  worker.done(next, 1)
  t.equal(m.view().status, 'done')
  t.throws(() => m.deploy({ a: { attemptTimeout: '5s' } }), /it needs until/)
})
