// Undoing the tasks of a run that fails or is cancelled, and restarting a failed run.
import t from 'tap'
import { gate, never, setUpWorkflow, untilAborted } from '../support/workflows.js'

const ORDER = {
  reserve: { undo: 'unreserve' },
  charge: { after: 'reserve', undo: 'refund' },
  ship: { after: 'charge', retry: 1 },
  unreserve: {},
  refund: { retry: 1 },
}
const fails = () => Promise.reject(new Error('no'))

/** Starts a run with a worker for every task. A task without a handler of its own returns its name. */
async function play(tasks, own = {}) {
  const parts = await setUpWorkflow(tasks)
  const { call, admin, sleep } = parts
  const calls = []
  const handlerOf = (name) =>
    typeof own[name] === 'object'
      ? own[name]
      : (context) => (calls.push(context), own[name] ? own[name](context) : name)
  const handlers = Object.fromEntries(Object.keys(tasks).map((name) => [name, handlerOf(name)]))
  const worker = await parts.worker(handlers)
  const run = await parts.start()
  await call(sleep(300))
  const act = async (promise) => (await call(promise), call(sleep(300)))
  return {
    ...parts,
    run,
    calls,
    act,
    first: worker,
    another: () => parts.worker(handlers),
    names: () => calls.map(({ task }) => task),
    incidents: () => call(admin.incidents()),
    resolve: async (as, ...rest) => act((await call(admin.incidents()))[0][as](...rest)),
    result: () => call(run.result({ timeout: '20s' })),
  }
}

t.test('a failed run undoes its done tasks in reverse order, and then ends', async (t) => {
  const refunded = gate()
  const { run, act, view, names, calls, resolve, result, states } = await play(ORDER, {
    ship: fails,
    refund: () => refunded,
  })
  await resolve('fail')
  await act(run.cancel())
  t.match(await view(), { status: 'running', phase: 'undoing', cause: /"ship" failed/, endedAt: null })
  t.same(names(), ['reserve', 'charge', 'ship', 'refund'], 'a second stop neither abandons nor repeats anything')
  t.same(calls[3].undoes, { task: 'charge', key: calls[1].key, outcome: 'done', output: 'charge' })
  t.same(calls[3].output, { reserve: 'reserve', charge: 'charge' })
  refunded.open()
  t.match(await result(), { status: 'failed', cause: /"ship" failed/, notUndone: undefined })
  t.same(await states(), { reserve: 'undone', charge: 'undone', ship: 'failed', unreserve: 'done', refund: 'done' })
})

t.test('a run that succeeds undoes nothing', async (t) => {
  const { names, result, states } = await play(ORDER)
  t.equal((await result()).status, 'done')
  t.same(names(), ['reserve', 'charge', 'ship'])
  t.equal((await states()).refund, 'skipped')
})

t.test('independent branches are undone together, and order passes through tasks without undo', async (t) => {
  const slow = gate()
  const tasks = {
    a: { undo: 'ua' },
    plain: { after: 'a' },
    b: { after: 'plain', undo: 'ub' },
    c: { after: 'a', undo: 'uc' },
    last: { after: ['b', 'c'] },
    ...{ ua: {}, ub: {}, uc: {} },
  }
  const { run, act, names, result } = await play(tasks, { last: untilAborted, ub: () => slow })
  await act(run.cancel({ cause: 'changed my mind' }))
  t.same(names().slice(5).sort(), ['ub', 'uc'])
  slow.open()
  t.match(await result(), { status: 'cancelled', cause: 'changed my mind' })
  t.same(names().slice(7), ['ua'])
})

for (const [ending, undone] of [
  ['succeeds', ['refund', 'unreserve']],
  ['fails', ['unreserve']],
]) {
  t.test(`an attempt that is running at the cancel goes on, and ${ending}`, async (t) => {
    const charged = gate()
    const charge = () => charged.then(ending === 'fails' ? fails : () => 7)
    const { run, act, names, calls, result } = await play(ORDER, { charge })
    await act(run.cancel())
    t.same([names(), calls[1].signal.aborted], [['reserve', 'charge'], false])
    charged.open()
    t.equal((await result()).status, 'cancelled')
    t.same(names().slice(2), undone)
  })
}

for (const [as, undone, notUndone] of [
  ['retry', ['refund', 'unreserve']],
  ['skip', ['unreserve']],
  ['complete', ['unreserve']],
  ['fail', ['unreserve'], ['charge']],
]) {
  t.test(`an attempt that timed out has an unknown outcome, and a person answers with ${as}`, async (t) => {
    const tasks = { ...ORDER, charge: { ...ORDER.charge, timeout: '100ms', retry: 1 } }
    const { run, act, names, calls, incidents, resolve, result } = await play(tasks, { charge: untilAborted })
    await act(run.cancel())
    t.match(await incidents(), [{ task: 'refund', kind: 'outcome', cause: /not known whether "charge"/ }])
    t.same(names(), ['reserve', 'charge'])
    await resolve(as)
    t.same([(await result()).notUndone, names().slice(2)], [notUndone, undone])
    if (as === 'retry') t.same(calls[2].undoes, { task: 'charge', key: calls[1].key, outcome: 'unknown' })
  })
}

t.test('an output that cannot be stored does not hide the effect', async (t) => {
  const { resolve, incidents } = await play(ORDER, { charge: () => 1n })
  await resolve('fail')
  t.match(await incidents(), [{ task: 'refund', kind: 'outcome' }])
})

t.test("an undo task's incident can be retried, and given up", async (t) => {
  const { names, resolve, result, states } = await play(ORDER, { ship: fails, refund: fails })
  await resolve('fail')
  await resolve('retry')
  t.same(names().slice(3), ['refund', 'refund'])
  await resolve('fail')
  t.match(await result(), { status: 'failed', notUndone: ['charge'] })
  t.match(await states(), { reserve: 'undone', charge: 'done', refund: 'failed' })
})

t.test('a transaction that is committing is undone after its commit, and one that prepares is not', async (t) => {
  for (const step of ['commit', 'prepare']) {
    const held = gate()
    const charge = { prepare: () => 1, commit: () => 1, rollback: () => 1, [step]: () => held }
    const tasks = { ...ORDER, charge: { ...ORDER.charge, transactional: true } }
    const { run, act, names, result } = await play(tasks, { charge })
    await act(run.cancel())
    t.same(names(), ['reserve'])
    held.open()
    await result()
    t.same(names().slice(1), step === 'commit' ? ['refund', 'unreserve'] : ['unreserve'])
  }
})

t.test("an alternate's result is undone by its own undo task, or else by that of the original", async (t) => {
  for (const own of [true, false]) {
    const tasks = {
      card: { retry: 1, alternate: 'invoice', undo: 'refund' },
      invoice: own ? { undo: 'credit' } : {},
      last: { after: 'card' },
      refund: {},
      ...(own && { credit: {} }),
    }
    const { run, act, calls, result } = await play(tasks, { card: fails, last: never })
    await act(run.cancel())
    await result()
    const undone = calls.slice(3).map(({ task, undoes }) => [task, undoes.task, undoes.output])
    t.same(undone, [[own ? 'credit' : 'refund', 'invoice', 'invoice']])
  }
})

t.test('a repetition that is cut short is undone once, with its last output', async (t) => {
  const third = gate()
  const tasks = { poll: { until: 'output.poll > 5', every: 0, undo: 'forget' }, forget: {} }
  const poll = ({ iteration }) => (iteration < 3 ? iteration : third.then(() => 3))
  const { run, act, calls, names, result } = await play(tasks, { poll })
  await act(run.cancel())
  third.open()
  await result()
  t.same(names(), ['poll', 'poll', 'poll', 'forget'])
  t.same(calls[3].undoes, { task: 'poll', key: calls[2].key, outcome: 'done', output: 3 })
})

t.test('a restart runs undone tasks again with new keys, in order, and keeps the other outputs', async (t) => {
  const tasks = {
    charge: { undo: 'refund' },
    label: { after: 'charge' },
    ship: { after: 'label', retry: 1 },
    refund: {},
  }
  let failures = 2
  const ship = () => (failures-- > 0 ? fails() : 'shipped')
  const { run, act, call, calls, names, resolve, result, view } = await play(tasks, { ship })
  await t.rejects(call(run.restart()), { code: 'INVALID', message: /is running, and only a run that has failed/ })
  for (let round = 0; round < 2; round++) {
    await resolve('fail')
    t.equal((await result()).status, 'failed')
    await act(run.restart({ by: 'ann' }))
  }
  t.same(await result(), { status: 'done', cause: null, output: { charge: 'charge', label: 'label', ship: 'shipped' } })
  t.same(names(), ['charge', 'label', 'ship', 'refund', 'charge', 'ship', 'refund', 'charge', 'ship'])
  const keysOf = (name) => new Set(calls.filter(({ task }) => task === name).map(({ key }) => key)).size
  t.same(['charge', 'refund', 'ship'].map(keysOf), [3, 2, 1])
  t.ok(calls.at(-1).output.charge, 'the failed task has waited for the task that ran again')
  t.equal((await view()).history.filter(({ type, by }) => type === 'restarted' && by === 'ann').length, 2)
})

t.test('a node that has yet to apply a restart does not report the old failure', async (t) => {
  const shipped = gate()
  let failures = 1
  const ship = () => (failures-- > 0 ? fails() : shipped)
  const { cluster, call, process, resolve, result } = await play({ ship: { retry: 1 } }, { ship })
  const [behind] = cluster.followers
  const handleAt = async (node) => call((await process(node)).client.getRun('r'))
  const [watching, restarting] = [await handleAt(behind), await handleAt(cluster.leader)]
  await resolve('fail')
  t.equal((await result()).status, 'failed')
  const mend = cluster.network.cut(({ to, message }) => to === behind.id && message.entries?.length > 0)
  await call(restarting.restart())
  const waiting = watching.result()
  await cluster.run(100)
  mend()
  shipped.open()
  t.equal((await call(waiting)).status, 'done')
})

t.test('a paused run that fails is undone, and is not paused after a restart', async (t) => {
  const { run, act, call, admin, names, result } = await play(ORDER, { ship: fails })
  await act(run.pause())
  await act((await call(admin.incidents()))[0].fail())
  t.equal((await result()).status, 'failed')
  await act(run.restart())
  t.same(names().slice(3), ['refund', 'unreserve', 'reserve', 'charge', 'ship'])
})

t.test('a definition that misuses an undo task is refused', async (t) => {
  const { call, admin } = await setUpWorkflow({ a: {} })
  for (const [tasks, message] of [
    [{ a: { undo: 'a' } }, /cannot undo itself/],
    [{ a: { undo: 'u' }, b: { undo: 'u' }, u: {} }, /already undoes "a"/],
    [{ a: { undo: 'u' }, u: { after: 'a' } }, /cannot have after/],
    [{ a: { undo: 'u' }, u: { undo: 'v' }, v: {} }, /cannot have undo/],
    [{ a: { undo: 'u' }, u: {}, b: { after: 'u' } }, /no task can depend on it/],
    [{ a: { undo: 'u', alternate: 'u' }, u: {} }, /is the alternate of "a"/],
    [{ a: { undo: 'u' }, u: { alternate: 'v' }, v: { undo: 'w' }, w: {} }, /alternate of an undo task/],
  ])
    await t.rejects(call(admin.deployWorkflow({ workflow: 'bad', tasks })), { message })
})
