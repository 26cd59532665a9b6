import t from 'tap'
import { lock } from '../support/machine-driver.js'
import { OperatedMachine } from '../support/operated-machine.js'

const tasksOf = (jobs) => jobs.map(({ task }) => task)

t.test('running attempts are recorded, and nothing begins until the run is resumed', async (t) => {
  const m = new OperatedMachine({ a: {}, b: { retry: { backoff: 100 } }, c: { after: 'a' }, d: {} })
  m.start()
  const worker = m.worker(['a', 'b', 'c', 'd'], { concurrency: 2 })
  const [a, b] = worker.take()
  m.must({ type: 'pause-run', id: 'r', by: 'ann', cause: 'wait' })
  m.pause()
  t.equal(worker.done(a).verdict, 'accepted')
  worker.fail(b)
  m.settle(1000)
  t.same([worker.take(), m.states()], [[], { a: 'done', b: 'paused', c: 'waiting', d: 'paused' }])
  t.match(m.view(), { status: 'running', phase: 'paused', endedAt: null, cause: null })
  t.equal(m.machine.nextDue > m.now, true, 'a held timer asks for no entries')
  m.resume()
  m.resume()
  t.same(tasksOf(m.drain(worker)).sort(), ['b', 'c', 'd'])
  t.match(m.view(), { status: 'done', phase: null, cause: null })
  t.match(
    m.view('r', 'history').filter(({ task }) => !task),
    [{ type: 'started' }, { type: 'paused', by: 'ann', cause: 'wait' }, { type: 'resumed' }, { type: 'done' }],
  )
  t.equal(m.admin.do({ type: 'pause-run', id: 'r' }).error.code, 'CLOSED')
})

t.test('waiting jobs give up their requests and unused grants', async (t) => {
  const tasks = { a: { uses: { lock: 'a' } }, b: { uses: { lock: 'b' } }, p: { user: 'x', uses: { lock: 'a' } } }
  const m = new OperatedMachine({ ...tasks, busy: { after: 'go' }, go: { user: 'x' } })
  const [first, second] = [m.request([lock('a')], 'first'), m.request([lock('b')], 'second')]
  m.start()
  const worker = m.worker(['a', 'b', 'busy'], { concurrency: 1 })
  m.must({ type: 'claim', run: 'r', task: 'go', by: 'ann' })
  m.must({ type: 'complete', run: 'r', task: 'go', by: 'ann', output: 'null' })
  second.finish()
  t.same([m.holdersOf('lock/b'), m.machine.counts.waiters], [['r/b'], 2])
  m.pause()
  t.equal(m.machine.counts.waiters, 0)
  t.equal(m.request([lock('b')], 'other', { fire: true }).status, 'granted')
  first.finish()
  m.resume()
  t.match(m.states(), { a: 'queued', b: 'queued', p: 'offered' })
  t.same(tasksOf(m.drain(worker)), ['busy', 'b'])
})

t.test('signals are kept, and timeouts take effect on resume', async (t) => {
  const wait = { timeout: '100ms', alternate: 'late' }
  const m = new OperatedMachine({
    heard: { waitFor: 's', timeout: '100ms' },
    unheard: { waitFor: 't', ...wait },
    late: {},
    ask: { user: 'x', timeout: '100ms', claimFor: 500 },
  })
  m.start()
  m.must({ type: 'claim', run: 'r', task: 'ask', by: 'ann' })
  m.pause()
  m.settle(200)
  m.must({ type: 'signal-run', run: 'r', name: 's', body: '7' })
  t.same(m.states(), { heard: 'listening', unheard: 'listening', late: 'waiting', ask: 'claimed' })
  m.settle(1000)
  t.equal(m.states().ask, 'offered', 'a claim still lapses')
  m.resume()
  t.same(m.states(), { heard: 'done', unheard: 'replaced', late: 'queued', ask: 'incident' })
  t.same(m.view().output, { heard: 7 })
})

t.test('a repeat waits for the resume', async (t) => {
  const m = new OperatedMachine({ poll: { until: 'output.poll == 2', every: '100ms' } })
  m.start()
  const worker = m.worker(['poll'])
  m.pause()
  worker.done(worker.take()[0], 1)
  m.settle(1000)
  t.same(worker.take(), [])
  m.resume()
  worker.done(worker.take()[0], 2)
  t.equal(m.view().status, 'done')
})

t.test('cancelling a paused run undoes its tasks', async (t) => {
  const m = new OperatedMachine({ charge: { undo: 'refund' }, ship: { after: 'charge' }, refund: {} })
  m.start()
  const worker = m.worker(['charge', 'ship', 'refund'])
  m.pause()
  m.drain(worker)
  m.must({ type: 'cancel-run', id: 'r', cause: 'no' })
  t.equal(m.admin.do({ type: 'pause-run', id: 'r' }).error.code, 'CLOSED')
  t.same(tasksOf(m.drain(worker)), ['refund'])
  t.match(m.view(), { status: 'cancelled', phase: null, cause: 'no' })
})

t.test('a paused run keeps its own grant, and lets others pass while it waits for one', async (t) => {
  const m = new OperatedMachine({ a: {} }, { uses: { lock: 'l' } })
  for (const id of ['first', 'second', 'third', 'fourth']) m.start(id)
  for (const id of ['first', 'second', 'third']) m.pause(id)
  t.same(m.holdersOf('lock/l'), ['first'])
  const worker = m.worker(['a'])
  const runsOf = () => m.drain(worker).map(({ runId }) => runId)
  m.resume('first')
  t.same(runsOf(), ['first', 'fourth'])
  m.resume('second')
  m.must({ type: 'cancel-run', id: 'third' })
  t.same([runsOf(), m.view('third').status], [['second'], 'cancelled'])
})

t.test('a sleep keeps its time through a pause and a migration, and ends only after the resume', async (t) => {
  const m = new OperatedMachine({ short: { sleep: '100ms' }, long: { sleep: '1000ms' } })
  m.start()
  m.pause()
  m.settle(500)
  m.deploy({ long: { sleep: '1h' }, short: { sleep: '1h' } })
  m.migrate()
  t.same(m.states(), { short: 'sleeping', long: 'sleeping' })
  m.resume()
  m.settle(499)
  t.same(m.states(), { short: 'done', long: 'sleeping' })
  m.settle(1)
  t.equal(m.view().status, 'done')
})
