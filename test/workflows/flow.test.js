import fc from 'fast-check'
import { defineWorkflow, NonRetryableError } from 'petrel'
import t from 'tap'
import { LIMITS } from '#src/api/limits.js'
import { Machine } from '#src/machine/machine.js'
import { Bindings } from '#src/spec/workflow/bindings.js'
import { formulaOf } from '#src/spec/workflow/expression.js'
import { upTo } from '../support/messaging.js'
import { watch } from '../support/sim.js'
import { gate, never, untilAborted, setUpWorkflow } from '../support/workflows.js'

const fails = (message) => () => Promise.reject(new Error(message))

t.test('tasks get the input and the outputs before them, and conditions and joins decide which run', async (t) => {
  const { call, worker, start, states, view } = await setUpWorkflow({
    a: null,
    big: { after: 'a', when: 'output.a.sum > 100 && input.n + 1 == 3' },
    small: { after: 'a', when: 'output.a.sum <= 100.5' },
    unknown: { after: 'a', when: 'has(input.constructor)' },
    all: { after: ['big', 'small'] },
    any: { after: ['big', 'small'], join: 'any' },
    settled: { after: ['all', 'any'], join: 'settled' },
  })
  const seen = ({ output }) => Object.keys(output)
  await worker({ a: ({ input }) => ({ sum: input.n * 100 }), big: () => undefined, any: seen, settled: seen })
  const { status, output } = await call((await start({ n: 2 })).result())
  t.same([status, output], ['done', { a: { sum: 200 }, big: null, any: ['a', 'big'], settled: ['a', 'big', 'any'] }])
  t.match(await states(), { small: 'skipped', unknown: 'skipped', all: 'skipped' })
  t.match((await view()).history.find(({ task }) => task === 'unknown').cause, /its condition is false/)
})

t.test('on random graphs each task is done or skipped as its join says', async (t) => {
  const task = fc.record({
    after: fc.uniqueArray(fc.nat(6), { maxLength: 3 }),
    join: fc.constantFrom('all', 'any', 'settled'),
    wanted: fc.boolean(),
  })
  const { call, admin, worker } = await setUpWorkflow({ t0: null })
  await worker(Object.fromEntries(upTo(7).map((at) => [`t${at}`, () => at])))
  for (const graph of fc.sample(fc.array(task, { minLength: 1, maxLength: 7 }), { seed: 1, numRuns: 60 })) {
    const [tasks, done] = [{}, {}]
    graph.forEach(({ after: given, join, wanted }, at) => {
      const after = given.filter((earlier) => earlier < at).map((earlier) => `t${earlier}`)
      tasks[`t${at}`] = { when: `input[${at}]`, ...(after.length > 0 && { after, join }) }
      const open =
        after.length === 0 || join === 'settled' || after[join === 'all' ? 'every' : 'some']((n) => n in done)
      if (open && wanted) done[`t${at}`] = at
    })
    await call(admin.deployWorkflow({ workflow: 'w', tasks }))
    const run = await call(admin.startRun('w', { input: graph.map(({ wanted }) => wanted) }))
    t.same((await call(run.result())).output, done)
  }
})

t.test('the ladder: retries with backoff under one key, the alternate, and then an incident', async (t) => {
  const { cluster, call, admin, worker, start, states, view } = await setUpWorkflow({
    a: { retry: { attempts: 3, backoff: 200 }, alternate: 'b' },
    b: { retry: 5 },
    c: { after: 'a' },
  })
  const tries = []
  let b = () => Promise.reject(new NonRetryableError('closed', { cause: 'for good' }))
  const a = ({ key, attempt }) => (tries.push({ key, attempt, at: cluster.now }), fails('no')())
  await worker({ a, b: () => b(), c: ({ output }) => output })
  const run = await start()
  await cluster.run(2000)
  t.same([new Set(tries.map(({ key }) => key)).size, tries.map(({ attempt }) => attempt)], [1, [1, 2, 3]])
  t.same(
    upTo(2).map((at) => Math.floor((tries[at + 1].at - tries[at].at) / 100)),
    [2, 4],
  )
  t.same([await states(), (await view()).tasks.b.attempts], [{ a: 'incident', b: 'failed', c: 'waiting' }, 1])
  const [incident] = await call(admin.incidents())
  t.match(incident, { runId: 'r', task: 'a', cause: 'its alternate "b" failed too: closed: for good' })
  b = () => 'spare'
  await call(incident.retry({ by: 'operator' }))
  await t.rejects(call(incident.fail()), { code: 'NOT_FOUND' })
  t.same((await call(run.result())).output, { a: 'spare', c: { a: 'spare' } })
  t.equal(tries.length, 6)
})

t.test('a person completes an incident, or fails its run', async (t) => {
  const { cluster, call, admin, worker, start, view } = await setUpWorkflow({ a: { retry: 1 }, b: null })
  const stopped = []
  const release = gate()
  const b = (context) => Promise.race([release, untilAborted(context).then(() => stopped.push(context.runId))])
  await worker({ a: fails('no'), b })
  const runs = [await start({}, 'x'), await start({}, 'y')]
  await cluster.run(100)
  const [first, second] = await call(admin.incidents())
  await call(first.complete({ manual: true }, { by: 'operator' }))
  await call(second.fail())
  await cluster.until(() => stopped.length > 0)
  release.open(1)
  t.same(await call(Promise.all(runs.map((run) => run.result()))), [
    { status: 'done', output: { a: { manual: true }, b: 1 }, cause: null },
    { status: 'failed', output: {}, cause: '"a" failed: no' },
  ])
  t.same(stopped, ['y'])
  t.ok((await view('x')).history.some(({ type, by }) => type === 'done' && by === 'operator'))
})

t.test('a timeout counts as an attempt, and the next one gets the saved progress', async (t) => {
  const { call, worker, start, story } = await setUpWorkflow({ a: { timeout: 300, retry: { backoff: 1 } } })
  const signals = []
  async function a({ progress = 0, saveProgress, attempt, signal }) {
    signals.push(signal)
    await saveProgress(progress + 10)
    // One hangs, and one returns early because of its signal.
    return [never(), untilAborted({ signal }), progress][attempt - 1]
  }
  await worker({ a }, { concurrency: 1 })
  t.same((await call((await start()).result(), 1500)).output, { a: 20 })
  t.same(
    signals.map(({ reason }) => reason?.code),
    ['TIMEOUT', 'TIMEOUT', undefined],
  )
  t.same(await story('a'), ['started', 'failed', 'started', 'failed', 'started', 'done'])
})

t.test('a writer has its data object alone, and only a result changes it', async (t) => {
  const { call, worker, start, view, sleep } = await setUpWorkflow(
    { a: { writes: 'n' }, b: { writes: 'n' }, r1: { reads: 'n' }, r2: { reads: 'n' } },
    { data: { n: { schema: { value: 'integer', note: 'string?' } } } },
  )
  const [active, together] = [new Set(), new Set()]
  async function handle({ task, attempt, data: { n } }) {
    together.add([...active.add(task)].sort().join())
    if (task.startsWith('r')) t.throws(() => n.set({ value: 9 }), { code: 'FORBIDDEN' })
    else n.set({ value: (n.get()?.value ?? 0) + 1 })
    await sleep(50)
    active.delete(task)
    if (task === 'a' && attempt === 1) throw new Error('after the set')
    return n.version
  }
  await worker({ a: handle, b: handle, r1: handle, r2: handle })
  t.same((await call((await start()).result())).output, { a: 1, b: 0, r1: 1, r2: 1 })
  t.same((await view()).data, { n: { version: 2, value: { value: 2 } } })
  t.same([...together].sort(), ['a', 'b', 'r1', 'r1,r2'])
})

t.test('50 runs and a plain client share a semaphore of 5, whose permits return on failure and cancel', async (t) => {
  const { cluster, call, admin, worker, start, sleep } = await setUpWorkflow({
    a: { uses: [{ semaphore: 'gpu', permits: 5 }, { lock: { cel: '"tenant-" + string(input.n % 10)' } }], retry: 2 },
  })
  const [inside, tenants] = [{ now: 0, most: 0 }, new Set()]
  async function occupy(tenant) {
    inside.most = Math.max(inside.most, ++inside.now)
    if (tenants.has(tenant)) t.fail(`two tasks have the tenant ${tenant}`)
    tenants.add(tenant)
    // It ignores its signal, so a cancelled task must keep its permit meanwhile.
    await sleep(100)
    tenants.delete(tenant)
    inside.now--
  }
  const runs = []
  for (const n of upTo(50)) runs.push(await start({ n }, `r${n}`))
  t.same(await call(admin.listSessions()), [], 'nothing is held while there is no worker')
  async function a({ input: { n } }) {
    if (n % 7 === 0) void runs[n].cancel()
    await occupy(n % 10)
    if (n % 5 === 1) throw new Error('no')
  }
  for (const name of ['one', 'two']) await worker({ a }, { name })
  const plain = async () => {
    for (let turn = 0; turn < 5; turn++) await admin.semaphore('gpu', { permits: 5 }).run(() => occupy('plain'))
  }
  await call(plain())
  await cluster.run(5000)
  t.same(inside, { now: 0, most: 5 })
  const counts = await Promise.all(
    ['done', 'cancelled', 'running'].map((status) => admin.listRuns({ status })).map(watch),
  )
  await cluster.run(100)
  t.same(
    counts.map(({ value }) => value.length),
    [33, 8, 9],
  )
  t.same([(await call(admin.incidents())).length, await call(admin.listSessions())], [9, []])
})

t.test('what a task uses is revoked like any grant, and a hung handler keeps it until its deadline', async (t) => {
  const { cluster, call, admin, worker, start, view } = await setUpWorkflow({ a: { uses: { lock: 'l' }, retry: 1 } })
  let signal
  await worker({ a: (context) => ((signal = context.signal), never()) })
  await start()
  await cluster.until(() => signal)
  const [{ fence, label }] = (await call(admin.getSession('lock/l'))).holders
  const next = watch(admin.lock('l').acquire())
  await call(admin.releaseGrant('lock/l', { fence, as: 'rollback' }))
  await cluster.run(500)
  t.same([label, signal.reason.code, next.state], ['r/a', 'REVOKED', 'pending'])
  await cluster.run(2000)
  t.equal(next.state, 'resolved')
  t.match((await view()).history, [{}, {}, { type: 'failed', cause: /an operator released it/ }, { type: 'incident' }])
})

t.test('a task stops waiting for what it uses when its last worker goes', async (t) => {
  const { cluster, call, admin, worker, start, states } = await setUpWorkflow({ a: { uses: { lock: 'l' } } })
  const grant = await call(admin.lock('l').acquire())
  const first = await worker({ a: () => 1 })
  const run = await start()
  t.same(await states(), { a: 'blocked' })
  await call(first.stop())
  await call(grant.release())
  await cluster.run(100)
  t.same([await states(), await call(admin.listSessions())], [{ a: 'queued' }, []])
  await worker({ a: ({ attempt }) => attempt })
  t.same((await call(run.result())).output, { a: 1 })
})

t.test('a task gives its grant back while its worker is full, and loses no attempt', async (t) => {
  const { cluster, call, admin, worker, start } = await setUpWorkflow({
    a: { uses: { lock: 'l' }, retry: 1, when: 'input.holds' },
    b: { when: '!input.holds' },
  })
  const grant = await call(admin.lock('l').acquire())
  const own = await worker(
    { a: ({ attempt }) => attempt, b: () => own.client.lock('l').run(() => 'b') },
    { concurrency: 1 },
  )
  const runs = [await start({ holds: true }, 'x'), await start({ holds: false }, 'y')]
  await cluster.run(100)
  await call(grant.release())
  const results = await call(Promise.all(runs.map((run) => run.result())))
  t.same(
    results.map(({ output }) => output),
    [{ a: 1 }, { b: 'b' }],
  )
})

t.test('only so many runs wait at once for what a task uses, and the rest follow in order', async (t) => {
  const { cluster, call, admin, worker } = await setUpWorkflow({ a: { uses: { lock: 'l' } } })
  const grant = await call(admin.lock('l').acquire())
  const all = upTo(LIMITS.askingTasks + 20)
  const runs = await call(Promise.all(all.map((n) => admin.startRun('w', { input: n }))))
  const order = []
  await worker({ a: ({ input }) => void order.push(input) })
  await cluster.run(100)
  t.equal((await call(admin.getSession('lock/l'))).waiters.length, LIMITS.askingTasks)
  await call(grant.release())
  await call(runs.at(-1).result(), 120_000)
  t.same(order, all)
})

t.test('a task cannot use an action that is instant or needs partners', async (t) => {
  const { cluster, call, admin, worker, start } = await setUpWorkflow({
    a: { uses: { session: 's', action: 'go' }, retry: 1 },
    b: { uses: { session: 's', action: 'meet' }, retry: 1 },
  })
  const actions = { go: { take: 'p', instant: true }, meet: {} }
  await call(
    admin.createSession('s', { protocol: 'p', places: { p: 1 }, actions, together: [{ meet: 2 }] }, { force: true }),
  )
  await worker({ a: never, b: never })
  await start()
  await cluster.run(100)
  t.match(await call(admin.incidents()), Array(2).fill({ cause: /^uses: a task cannot hold what is instant/ }))
  t.same((await call(admin.getSession('s'))).marking, { p: 1 })
})

t.test('a condition parses only the values that it reads, each once', async (t) => {
  const asked = []
  const bindings = new Bindings(2, { textOf: (task) => (asked.push(task), '{"n":1}') })
  const results = ['output.a.n == 1', 'output["a"].n + output.b.n > 2'].map((text) =>
    formulaOf(text, 'boolean')(bindings),
  )
  t.same(
    [results, asked],
    [
      [true, false],
      ['a', 'b'],
    ],
  )
})

t.test('live runs stay on their version, the same id starts one run, and all goes after its retention', async (t) => {
  const { cluster, call, admin, worker, start } = await setUpWorkflow({ a: null }, { retention: '1m' })
  const old = await start()
  const second = { workflow: 'w', retention: '1m', tasks: { a: null, b: { after: 'a' } } }
  for (const text of [second, JSON.stringify(second)])
    t.same(await call(admin.deployWorkflow(text)), { name: 'w', version: 2 })
  const [again, fresh] = [await start(), await start({}, 'new')]
  await call(admin.retireWorkflow('w'))
  await t.rejects(start({}, 'late'), { code: 'NOT_FOUND', message: /retired/ })
  await worker({ a: () => 1, b: () => 2 })
  const outputs = await call(Promise.all([old, again, fresh].map(async (run) => (await run.result()).output)))
  t.same(outputs, [{ a: 1 }, { a: 1 }, { a: 1, b: 2 }])
  t.match(await call(admin.listRuns()), [
    { id: 'new', version: 2 },
    { id: 'r', version: 1 },
  ])
  await t.rejects(call(old.cancel()), { code: 'CLOSED' })
  await cluster.run(61_000)
  t.same([await call(admin.listRuns()), await call(admin.listWorkflows())], [[], []])
  await t.rejects(call(old.result()), { code: 'NOT_FOUND' })
})

t.test('bad definitions, outputs and handlers get clear errors, and lose nothing', async (t) => {
  const names = ['large', 'deep', 'lossy', 'misfit', 'kind', 'lacking']
  const { cluster, call, admin, worker, start } = await setUpWorkflow(
    {
      ...Object.fromEntries(names.map((name) => [name, null])),
      misfit: { writes: 'd' },
      kind: { transactional: true },
      lacking: { uses: { session: 'none', action: 'x' }, retry: 1 },
    },
    { data: { d: { schema: { born: 'date' } } } },
  )
  for (const [tasks, message] of [
    ['{ a: { after: a } }', /^<workflow>:2: .*cycle/],
    ['{ a: { after: c } }', /unknown task "c"/],
    ['{ a: { when: false } }', /can never run/],
    ['{ a: { claimFor: 1s } }', /needs user/],
    ['{ a: {} }\ndata: { d: {} }', /no task reads or writes it/],
  ])
    await t.rejects(call(admin.deployWorkflow(`workflow: w\ntasks: ${tasks}`)), { code: 'INVALID', message })
  await t.rejects(start('x'.repeat(300_000)), { code: 'LIMIT' })
  await t.rejects(call(admin.work({ a: { prepare: never } })), { code: 'INVALID', message: /commit, rollback/ })
  await worker({
    large: () => 'x'.repeat(300_000),
    deep: () => JSON.parse('['.repeat(40) + ']'.repeat(40)),
    lossy: () => new Map(),
    misfit: ({ data }) => data.d.set({ born: '2023-02-29' }),
    kind: () => 1,
    lacking: () => 1,
  })
  const run = await start()
  await cluster.run(200)
  const incidents = await call(admin.incidents())
  t.match(Object.fromEntries(incidents.map(({ task, cause }) => [task, cause])), {
    large: /output is larger than 262144 bytes/,
    deep: /nests deeper than 32/,
    lossy: /holds a Map/,
    misfit: /"born" must be a date/,
    kind: /must be \{ prepare, commit, rollback \}/,
    lacking: /uses: there is no session named "none"/,
  })
  for (const incident of incidents) await call(incident.complete())
  t.equal((await call(run.result())).status, 'done')
})

t.test('the machine refuses a definition or a value that no library would send', async (t) => {
  const machine = new Machine([])
  machine.apply(0, [{ type: 'open', client: 'c', ttl: 9000, tag: 0 }])
  const deploy = (tasks) => ({ type: 'deploy', definition: `{"workflow":"w","tasks":${tasks}}` })
  const operations = [
    ...['{', '{"a":{"after":"a"}}', '{"a":{"when":"x.matches(1)"}}', '{"a":{}}'].map(deploy),
    { type: 'start-run', workflow: 'w', id: 'r', input: '{' },
  ]
  const [{ event }] = machine.apply(1, [{ type: 'batch', client: 'c', lease: 1, seq: 0, ack: 0, operations }])
  t.same(
    event.replies.map(({ status, error }) => error?.code ?? status),
    ['INVALID', 'INVALID', 'INVALID', 'stored', 'INVALID'],
  )
})

t.test('a token reaches only its workflows, roles and names', async (t) => {
  const { cluster, call, admin, process, worker, start } = await setUpWorkflow({ a: null, b: { user: 'nurse' } })
  const { secret: token } = await call(
    admin.admin.createToken('app', { kind: 'client', prefixes: ['own'], roles: ['clerk'] }),
  )
  const { client } = await process(undefined, { token })
  const theirs = await start()
  const seen = []
  await worker({ a: ({ workflow }) => seen.push(workflow), c: never }, { token })
  const tasks = { a: null, b: { user: 'nurse' }, c: { uses: { lock: { cel: 'input.name' } }, retry: 1 } }
  await call(client.deployWorkflow({ workflow: 'own', tasks }))
  await call(client.startRun('own', { id: 'mine', input: { name: 'other' } }))
  await cluster.run(100)
  for (const attempt of [
    () => client.deployWorkflow({ workflow: 'w', tasks }),
    () => client.retireWorkflow('w'),
    () => client.getWorkflow('w'),
    () => client.startRun('w'),
    () => client.getRun(theirs.id),
    () => client.worklist('nurse'),
    () => client.workItem('mine', 'b', 'ann').claim(),
    () => client.workItem(theirs.id, 'b', 'ann').claim(),
  ])
    await t.rejects(call(attempt()), { code: 'FORBIDDEN' }, String(attempt))
  t.same([seen, (await call(client.listRuns())).length, (await call(client.backlog())).length], [['own'], 1, 0])
  t.match(await call(client.incidents()), [{ cause: 'uses: the token does not cover "lock/other"' }])
  await call(client.deployWorkflow({ workflow: 'own', tasks: { b: { user: 'nurse', timeout: 10 } } }))
  await call(client.startRun('own', { id: 'late' }))
  await cluster.run(200)
  const [incident] = await call(client.incidents({ runId: 'late' }))
  await t.rejects(call(incident.complete({})), { code: 'FORBIDDEN' }, "an incident is no way round a task's role")
})

t.test('a worker for a defined workflow must have exactly the handlers of its tasks, and takes no other', async (t) => {
  const tasks = { a: null, b: { after: 'a' }, ask: { after: 'b', when: 'has(input.ask)', user: 'clerk' } }
  const { call, admin } = await setUpWorkflow(tasks)
  const [workflow, a, b] = [defineWorkflow({ workflow: 'w', tasks }), () => 1, () => 2]
  await t.rejects(admin.work(workflow, { a }), { code: 'INVALID', message: /task "b" of "w" has no handler/ })
  await t.rejects(admin.work(workflow, { a, b, ask: a }), { code: 'INVALID', message: /no task "ask" for workers/ })
  await call(admin.deployWorkflow({ workflow: 'other', tasks }))
  await call(admin.startRun('other', { id: 'other' }))
  await call(admin.work(workflow, { a, b }))
  t.same((await call((await call(admin.startRun(workflow))).result())).output, { a: 1, b: 2 })
  t.equal((await call(admin.getRun('other'))).tasks.a.state, 'queued')
})
