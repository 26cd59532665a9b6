import t from 'tap'
import { Prng } from '#chaos/random.js'
import { MIB } from '#src/api/memory.js'
import { Machine } from '#src/machine/machine.js'
import { BudgetedMachine } from '../support/budgeted-machine.js'
import { chainOf, createGroup, deploy, FILLERS, work } from '../support/fillers.js'
import { definitionOf, lock } from '../support/machine-driver.js'
import {
  callOf,
  claimsOf,
  joinGroup,
  reportAll,
  RUNNING_FILLERS,
  runningAttempts,
  startRun,
} from '../support/running-fillers.js'

const BUDGET = 2 * MIB
const CEILING = 1.25 * BUDGET
const FULL = { code: 'LIMIT', message: /memory budget/ }

const acquire = (name, options) => ({ type: 'request', targets: [lock(name)], mode: 'wait', ...options })
const errorOf = async (caller, operation) => (await caller.batch([operation]))[0].error
const countOf = ({ machine }, status) =>
  [...machine.workflows.components.runs.byNumber].filter(({ row }) => row.status === status).length

for (const [name, fill] of Object.entries(FILLERS)) {
  t.test(`a machine that is filled with ${name} refuses more, and can be drained`, async (t) => {
    const stage = await BudgetedMachine.within(BUDGET)
    const empty = stage.used
    const caller = await stage.caller()
    const { refusal, drain } = await fill(caller)
    t.match(refusal, FULL)
    t.ok(stage.used > BUDGET / 4 && stage.used < 1.05 * CEILING, `${stage.used} bytes are in use`)
    t.same(new Machine(stage.records()).memory.view(), stage.machine.memory.view(), 'a restore gives the same figures')

    const operator = await stage.caller(10_000)
    await caller.close()
    await drain(operator)
    await operator.close()
    stage.catchUp()
    t.ok(stage.used - empty < 1000, `${stage.used - empty} bytes are left`)
  })
}

for (const [name, fill] of Object.entries(RUNNING_FILLERS)) {
  t.test(`a machine that is filled with ${name} stays near its budget`, async (t) => {
    const stage = await BudgetedMachine.within(BUDGET)
    t.match((await fill(await stage.caller(), stage)).refusal, FULL)
    t.ok(stage.used > BUDGET / 4 && stage.used < 1.5 * BUDGET, `${stage.used} bytes are in use`)
    t.same(new Machine(stage.records()).memory.view(), stage.machine.memory.view(), 'a restore gives the same figures')
  })
}

t.test('a refusal says what has filled the memory, and what to do', async (t) => {
  const stage = await BudgetedMachine.within(BUDGET)
  const { refusal } = await FILLERS['runs of one task'](await stage.caller())
  t.match(
    refusal.message,
    /2 MiB of 2 MiB is in use, 2 MiB of it by runs; .*petrel run remove.*raise the limit memoryBytes/,
  )
})

t.test('far past its budget a machine still releases, repeats, administers and takes results', async (t) => {
  const stage = await BudgetedMachine.within(8 * MIB)
  const caller = await stage.caller()
  const counter = definitionOf({ protocol: 'p', params: { most: 1 }, actions: { tick: { instant: true } } })
  const created = [
    { type: 'create', session: 's', definition: counter },
    createGroup('g'),
    deploy('w', chainOf(2)),
    startRun(0),
  ]
  for (const operation of [...created, startRun(1), { type: 'publish', topic: 'g', body: { text: '1' } }])
    await caller.do(operation)
  const held = caller.seq
  await caller.do(acquire('held'))
  await caller.do(acquire('owned', { owner: 'me' }))
  await FILLERS['held locks'](await stage.caller())
  await caller.do({ type: 'set-limits', limits: { memoryBytes: MIB } })
  t.match(await errorOf(caller, acquire('new')), FULL)
  t.match(await errorOf(caller, startRun(2)), FULL)

  const newcomer = await stage.caller(10_000)
  t.ok(newcomer.lease, 'a lease opens')
  t.match(stage.apply({ type: 'renew', client: 'c', lease: caller.lease, tag: 0, ack: caller.seq }), [
    { type: 'renewed' },
  ])
  for (const operation of [
    ...created,
    { type: 'fire', session: 's', action: 'tick' },
    acquire('owned', { owner: 'me' }),
    { type: 'set', session: 's', params: { most: 2 } },
    { type: 'create-token', name: 'new', digest: 'a'.repeat(64), scope: { kind: 'admin' } },
    { type: 'cancel-run', id: 'run-1' },
    { type: 'remove-run', id: 'run-1' },
    work('worker', ['t0', 't1']),
  ])
    t.equal(await errorOf(newcomer, operation), undefined, operation.type)
  t.equal(await errorOf(caller, { type: 'end', request: held, as: 'finish' }), undefined)
  await reportAll(newcomer, stage, { type: 'task-done', output: '{"ok":true}' })
  t.equal(countOf(stage, 'done'), 1)
  await joinGroup(newcomer, 'g')
  const emit = [{ topic: 'g', body: { text: '2' } }]
  t.equal(await errorOf(newcomer, { type: 'commit', ...claimsOf(stage.machine, 'g')[0], state: '1', emit }), undefined)
})

t.test('when leases or their replies have filled the memory, the command line still gets its lease', async (t) => {
  for (const kind of ['leases', 'unacknowledged replies']) {
    const stage = await BudgetedMachine.within(BUDGET)
    await RUNNING_FILLERS[kind](undefined, stage)
    const operator = await stage.caller(10_000)
    t.equal(await errorOf(operator, { type: 'set-limits', limits: { memoryBytes: null } }), undefined, kind)
  }
})

t.test('when receipts have filled the memory, HTTP callers can still release and administer', async (t) => {
  const stage = await BudgetedMachine.within(BUDGET)
  const { lease } = await stage.caller()
  const [{ answer }] = stage.apply(callOf(acquire('l'), { client: 'c', lease }))
  await RUNNING_FILLERS.receipts(undefined, stage)
  const end = callOf({ type: 'end', fence: answer.reply.fence, as: 'finish' }, { client: 'c', lease })
  for (const call of [end, callOf({ type: 'set-limits', limits: { memoryBytes: null } })])
    t.match(stage.apply(call).at(-1), { answer: { reply: { status: 'ok' } } })
})

t.test('every run that was accepted can finish within the budget', async (t) => {
  const stage = await BudgetedMachine.within(BUDGET)
  const caller = await stage.caller()
  const tasks = chainOf(50)
  await caller.do(deploy('w', tasks))
  const { replies } = await caller.repeat((at) => startRun(at))
  await caller.do(work('some-host.example:12345', Object.keys(tasks), 50))
  t.equal(await reportAll(caller, stage, { type: 'task-done', output: '{"ok":true}' }), undefined)
  t.equal(countOf(stage, 'done'), replies.length)
  t.ok(stage.used < 1.02 * BUDGET)
})

t.test('runs whose outputs would overflow the memory finish oldest first, as ended ones are removed', async (t) => {
  const stage = await BudgetedMachine.within(BUDGET)
  const caller = await stage.caller()
  const tasks = chainOf(10)
  await caller.do(deploy('w', tasks))
  const { replies } = await caller.repeat((at) => startRun(at))
  await caller.do(work('worker', Object.keys(tasks), 2))
  const report = { type: 'task-done', output: JSON.stringify('x'.repeat(5000)) }
  t.match(await reportAll(caller, stage, report), FULL, 'a result that has no room is told to wait')
  t.equal(runningAttempts(stage.machine).length, 2, 'and its attempt has not failed')
  let done = 0
  for (let ended; (ended = countOf(stage, 'done')) > 0; done += ended) {
    t.ok(stage.used < CEILING + 10_000)
    await caller.removeRuns()
    await reportAll(caller, stage, report)
  }
  t.equal(done, replies.length)
})

t.test('messages that waited for room do not multiply past the budget when many receivers have joined', async (t) => {
  const stage = await BudgetedMachine.within(BUDGET)
  const [caller, laggard] = [await stage.caller(), await stage.caller()]
  const enroll = (name) => ({ type: 'enroll', session: 's', name })
  await caller.do({
    type: 'create',
    session: 's',
    definition: definitionOf({ protocol: 'p', channels: { c: { window: 200 } } }),
  })
  await caller.do(enroll('sender'))
  await laggard.do(enroll('laggard'))
  await caller.all(400, () => ({ type: 'send', enroll: 1, channel: 'c', body: { text: '1' } }))
  const first = caller.seq
  await caller.all(100, (at) => enroll(`receiver-${at}`))
  await laggard.close()
  t.ok(stage.used < BUDGET, `${stage.used} bytes are in use`)
  const waiting = () => stage.machine.messaging.channels.describe('s')[0].waiting
  for (let round = 0; round < 200 && waiting() > 0; round++) {
    const through = stage.machine.counts.lastFence
    await caller.all(100, (at) => ({ type: 'ack', inbox: { seq: first + at, channel: 'c' }, through }))
  }
  t.equal(waiting(), 0)
})

t.test('cluster version 1 has no budget', async (t) => {
  const stage = Object.assign(new BudgetedMachine(), { machine: new Machine() })
  stage.machine.settings.setLimits({ memoryBytes: MIB })
  const caller = await stage.caller()
  await caller.all(2000, (at) => acquire(`l${at}`))
  t.match(stage.machine.memory.view(), { budgetBytes: null })
  await caller.do({ type: 'upgrade', version: 2 })
  t.match(await errorOf(caller, acquire('more')), FULL, 'and what it stored counts after the upgrade')
})

t.test('a restored machine decides as the original does while memory is short', async (t) => {
  for (let seed = 1; seed <= 4; seed++) {
    const prng = new Prng(seed)
    const stage = await BudgetedMachine.within(MIB)
    const { operator, machine } = stage
    const uses = { lock: { cel: '"tenant-" + string(input.tenant)' } }
    const tasks = { a: { uses, retry: { attempts: 4, backoff: 0 } }, b: { after: 'a' }, c: { transactional: true } }
    await operator.do(deploy('w', tasks))
    for (const name of ['g', 'h']) await operator.do(createGroup(name, { attempts: 1, standby: { secondary: 'hot' } }))
    const text = () => JSON.stringify(prng.pick(['x', 'ж']).repeat(prng.pick([1, 300, 900])))
    const body = () => ({ text: JSON.stringify('x'.repeat(prng.pick([1, 300, 8000]))) })
    const some = (make) => Array.from({ length: prng.pick([1, 10, 60]) }, make)
    let [caller, ids, refusals] = [undefined, 0, 0]
    const attempts = (report) => runningAttempts(machine).map((attempt) => ({ ...attempt, ...report() }))
    const claims = (report) => claimsOf(machine, prng.pick(['g', 'h'])).map((claim) => ({ ...claim, ...report }))
    const moves = [
      () => some(() => startRun(ids++, JSON.stringify({ tenant: prng.pick([1, 2, ids]) }))),
      () => some(() => acquire(`tenant-${prng.pick([1, ids++])}`, { label: text() })),
      () => some(() => ({ type: 'publish', topic: prng.pick(['g', 'h']), body: body() })),
      () => attempts(() => ({ type: 'task-done', output: body().text })),
      () => attempts(() => ({ type: 'task-failed', cause: text() })),
      () => attempts(() => ({ type: 'confirm' })),
      () =>
        claims({ type: 'commit', state: text(), emit: some(() => ({ topic: prng.pick(['g', 'h']), body: body() })) }),
      () => claims({ type: 'fail', cause: text() }),
      () => some(() => ({ type: 'cancel-run', id: `run-${Math.floor(prng.between(0, ids))}`, cause: text() })),
      () => [{ type: 'remove-runs' }],
    ]
    for (let step = 0; step < 250; step++) {
      if (!caller || prng.chance(0.02)) {
        await caller?.close()
        caller = await stage.caller()
        await caller.do(work(`worker-${step}`, Object.keys(tasks), 20))
        for (const group of ['g', 'g', 'h']) await joinGroup(caller, group)
      }
      if (prng.chance(0.05)) stage.restoreTwin(prng)
      stage.now += prng.pick([0, 10, 300])
      const operations = prng.pick(moves)()
      if (operations.length > 0)
        refusals += (await caller.batch(operations)).filter(({ error }) => error?.code === 'LIMIT').length
    }
    t.ok(refusals > 0 && stage.twin, `seed ${seed} met ${refusals} refusals`)
  }
})
