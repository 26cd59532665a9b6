import t from 'tap'
import { checkHistory } from '#chaos/real/check-history.js'
import { failed, IN_DOUBT, op } from './histories.js'

/** An attempt that takes 5 ms and gives `value`. Attempts get their fences in the order in which they begin. */
function attempt(task, at, value = task, details = {}) {
  const key = [task, details.index, details.iteration].join()
  return op('', 'attempt', at, at + 5, { value }, { input: { task, iteration: 1, key, fence: at, ...details } })
}

const inWorkload = (workload, calls, key = 'run') => calls.map((call) => ({ ...call, workload, key }))

/** The calls of one run, which starts at 0 ms and is seen to have ended at 1000 ms. */
function run(workload, input, output, calls, { status = 'done', id } = {}) {
  const result = op('', 'result', 999, 1000, { status, output: JSON.stringify(output) })
  return inWorkload(workload, [op('', 'start', 0, 1, {}, { input }), ...calls, result], id)
}

const audit = (workload, output) => op(workload, 'audit', 2000, 2001, output)

const [BEFORE, WOKEN] = [attempt('before', 10), attempt('woken', 115)]
const nap = (calls, options) => run('sleeps', { ms: 100 }, { before: 'before', woken: 'woken' }, calls, options)

const send = (id, at, duplicate, rest) =>
  op('', 'signal', at, at + 1, { duplicate }, { input: { id, body: at }, ...rest })
const signalled = ([first, second, third], ...sends) =>
  run('signals', {}, { first, second, third }, [...sends, send('second', 50, false), send('third', 60, false)])

const item = (index, at, details) => attempt('each', at, `v${index}`, { index, item: index, ...details })
const ITEMS = [item(0, 10), item(1, 11), item(2, 20)]
const fanOut = (each, items, gatherAt = 100) =>
  run('forEach', { count: 3 }, { each, gather: 'gather' }, [...items, attempt('gather', gatherAt)])
const IN_ORDER = ['v0', 'v1', 'v2']

const child = (index, at, id = `child${index}`) => attempt('inner', at, `v${index}`, { index, item: index, child: id })
function family(values, ...children) {
  const output = { spawn: values.map((inner) => ({ inner })), collect: 'collect' }
  return run('children', { count: 2 }, output, [...children, attempt('collect', 100)])
}

const poll = (iteration, at, details) => attempt('poll', at, `v${iteration}`, { iteration, ...details })
const polled = (values, ...polls) => run('until', { times: 2 }, { poll: values }, polls)

const undoing = (step, at, details) =>
  attempt(`undo_${step}`, at, 'undone', { outcome: 'done', undoes: step, ...details })
function cancelled(...undoings) {
  const output = Object.fromEntries(undoings.map(({ input }) => [input.task, 'undone']))
  return run('undo', {}, output, [attempt('reserve', 10), attempt('charge', 20), ...undoings], { status: 'cancelled' })
}

/** A run that is certain to hold the lock from `at` until 25 ms later. */
function locked(at, runFence, laterFence = runFence) {
  const calls = [
    attempt('enter', at, 'enter', { runFence }),
    attempt('leave', at + 20, 'leave', { runFence: laterFence }),
  ]
  return run('runLock', {}, { enter: 'enter', leave: 'leave' }, calls, { id: `run-${at}` })
}
const holder = (at, fence) => [
  op('runLock', 'acquire', at, at + 1, { fence, until: 900 }),
  op('runLock', 'release', at + 5, at + 6, { released: true }, { input: { fence } }),
]

const tick = (second, key = `run${second}`) => attempt('tick', second * 100, 'v', { tick: second * 1000, key })
const ticked = (started, ...ticks) => [...inWorkload('schedules', ticks), audit('schedules', { started })]

const ALLOWED = {
  'a sleep of exactly its length': nap([BEFORE, WOKEN]),
  'an old attempt that a paused worker begins late': nap([BEFORE, WOKEN, attempt('before', 500, 'late', { fence: 5 })]),
  'a start in doubt that never happened': [op('sleeps', 'start', 0, 1, {}, IN_DOUBT), audit('sleeps')],
  'a repeated signal that is ignored': signalled([10, 50, 60], send('first', 10, false), send('first', 20, true)),
  'a signal in doubt that counts': signalled(
    [10, 50, 60],
    send('first', 10, undefined, IN_DOUBT),
    send('first', 20, true),
  ),
  'items in order, two at a time': fanOut(IN_ORDER, ITEMS),
  'a child for each item': family(['v0', 'v1'], child(0, 10), child(1, 11)),
  'two iterations with their pause': polled(['v1', 'v2'], poll(1, 10), poll(2, 165)),
  'undoing in reverse order': cancelled(undoing('charge', 30), undoing('reserve', 40)),
  'undoing a step that may not have begun': cancelled(
    undoing('ship', 28, { outcome: 'unknown' }),
    undoing('charge', 35),
    undoing('reserve', 45),
  ),
  'runs and clients that take the lock in turn': [...locked(10, 1), ...holder(40, 2), ...locked(50, 3)],
  'a run for each tick, one of them retried': ticked(3, tick(1), tick(2), tick(2), tick(3)),
}

const REFUSED = {
  'a sleep that ends early': [/had to wait 100 ms/, nap([BEFORE, attempt('woken', 114)])],
  'a task that is done again': [/handed out again/, nap([BEFORE, WOKEN, attempt('before', 500, 'again')])],
  'a retry under a new key': [/two keys/, nap([attempt('before', 2, 'lost', { key: 'other' }), BEFORE, WOKEN])],
  'a run that fails': [/ended as failed/, nap([BEFORE, WOKEN], { status: 'failed' })],
  'a run that ends before its last task': [/ended before woken did/, nap([BEFORE, attempt('woken', 1500)])],
  'a run that is lost': [/is lost/, [op('sleeps', 'start', 0, 1), audit('sleeps')]],
  'a run whose start was refused': [
    /start was not applied/,
    nap([BEFORE, WOKEN]).map((call) => (call.f === 'start' ? { ...call, ...failed('UNAVAILABLE') } : call)),
  ],
  'a repeated signal that ends two waits': [
    /second wait did not get/,
    signalled([10, 20, 50], send('first', 10, false), send('first', 20, true)),
  ],
  'a repeated signal that is called new': [
    /counted twice/,
    signalled([10, 50, 60], send('first', 10, false), send('first', 20, false)),
  ],
  'an early signal that is lost': [
    /was lost/,
    signalled([20, 50, 60], send('first', 10, false), send('first', 20, false)),
  ],
  'a duplicate that is consumed': [/duplicate signal/, signalled([20, 50, 60], send('first', 20, true))],
  'a refused signal that is consumed': [
    /not applied was consumed/,
    signalled([10, 50, 60], send('first', 10, undefined, failed('UNAVAILABLE'))),
  ],
  'results out of order': [/each index 0 is missing/, fanOut(['v1', 'v0', 'v2'], ITEMS)],
  'a result that counts twice': [/must have 3 results/, fanOut([...IN_ORDER, 'v2'], ITEMS)],
  'too many open items': [/3 items were open/, fanOut(IN_ORDER, [item(0, 10), item(1, 11), item(2, 12)])],
  'an item with the wrong element': [/wrong element/, fanOut(IN_ORDER, ITEMS.with(2, item(2, 20, { item: 1 })))],
  'a task that does not wait for the last item': [/gather began before each/, fanOut(IN_ORDER, ITEMS, 22)],
  'two children for one item': [/two children/, family(['v0', 'v1'], child(0, 10), child(0, 20, 'twin'), child(1, 11))],
  "another child's output": [/inner index 1 is missing/, family(['v0', 'v0'], child(0, 10), child(1, 11))],
  'an iteration that comes early': [/had to wait 150 ms/, polled(['v1', 'v2'], poll(1, 10), poll(2, 160))],
  'a repetition that stops early': [/must have 2 results/, polled(['v1'], poll(1, 10))],
  'an iteration too many': [/after its condition held/, polled(['v1', 'v2'], poll(1, 10), poll(2, 200), poll(3, 400))],
  "an earlier iteration's result": [/iteration 2 is missing/, polled(['v1', 'v1'], poll(1, 10), poll(2, 200))],
  'two items under one key': [
    /one key/,
    fanOut(IN_ORDER, [item(0, 10, { key: 'k' }), item(1, 11, { key: 'k' }), item(2, 20)]),
  ],
  'a step that is not undone': [/charge was not undone/, cancelled(undoing('reserve', 40))],
  'undoing in forward order': [/undo_reserve began before/, cancelled(undoing('reserve', 30), undoing('charge', 40))],
  'undoing a step that still runs': [/began before charge/, cancelled(undoing('charge', 22), undoing('reserve', 40))],
  'undoing with the wrong result': [
    /never gave/,
    cancelled(undoing('charge', 30, { undoes: 'reserve' }), undoing('reserve', 40)),
  ],
  'two runs that hold the lock': [/fence 2 held the lock before fence 1/, [...locked(10, 1), ...locked(30, 2)]],
  'a client that gets the lock between two tasks': [/before fence 1 let go/, [...locked(10, 1), ...holder(17, 2)]],
  'two runs with one fence': [/two holders had fence 1/, [...locked(10, 1), ...locked(50, 1)]],
  'a run that changes its grant': [/one grant throughout/, locked(10, 1, 2)],
  'a tick with two runs': [/started two runs/, ticked(2, tick(1), tick(2), tick(2, 'twin'))],
  'a tick that is left out': [/tick 2000 started no run/, ticked(2, tick(1), tick(3))],
  'a tick whose run is lost': [/counts 3 started ticks, and 2 had a run/, ticked(3, tick(1), tick(2))],
}

for (const [name, operations] of Object.entries(ALLOWED)) {
  t.test(`allowed: ${name}`, async (t) => t.same(checkHistory({ operations }), { verdict: 'pass', findings: [] }))
}

for (const [name, [reason, operations]] of Object.entries(REFUSED)) {
  t.test(`refused: ${name}`, async (t) => {
    t.match(checkHistory({ operations }), { verdict: 'violation', findings: [{ message: reason }] })
  })
}

t.test('ticks may be left out after a wall clock has jumped, and not before', async (t) => {
  const verdictWithJumpAt = (at) => {
    const run = {
      settings: { workloads: [] },
      faults: [{ name: 'clock-jump', at }],
      problems: [],
      end: { finished: true },
    }
    return checkHistory({ operations: ticked(2, tick(1), tick(3)), run }).verdict
  }
  t.equal(verdictWithJumpAt(200), 'pass')
  t.equal(verdictWithJumpAt(400), 'violation')
})
