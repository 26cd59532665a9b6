import t from 'tap'
import { Prng } from '#chaos/random.js'
import { SimCluster } from '#chaos/sim/cluster.js'
import { checkVersion } from '#src/api/version-gate.js'
import { prepareWorkflow, verifyWorkflow } from '#src/spec/workflow/read.js'
import { BudgetedMachine } from '../support/budgeted-machine.js'
import { deploy, work } from '../support/fillers.js'
import { runningAttempts, startRun } from '../support/running-fillers.js'

const FAIR = { key: { cel: 'input.tenant' }, weight: { cel: 'input.weight' } }
const TENANT_LOCK = { lock: { cel: 'input.tenant + string(input.at)' } }
const POOL = { semaphore: 'pool', permits: 2 }
const RATE = { rate: 'api', limit: 10, per: '1s' }

/** Deploys a workflow on a machine, and returns the means to start its runs and to finish their attempts. */
async function deployed(tasks) {
  const stage = new BudgetedMachine()
  const caller = await stage.caller(86_400_000)
  await caller.do(deploy('w', tasks))
  const { runs } = stage.machine.workflows.components
  const running = () => runningAttempts(stage.machine).sort((a, b) => a.attempt[2] - b.attempt[2])
  const nameOf = ({ attempt: [run] }) => runs.findByNumber(run).row.id.slice('run-'.length)
  const started = {}
  const start = (tenant, count, input) =>
    caller.all(count, () => {
      const at = (started[tenant] = (started[tenant] ?? -1) + 1)
      return startRun(`${tenant}${at}`, JSON.stringify({ tenant, at, weight: 1, ...input }))
    })
  const pass = (ms) => {
    stage.now += ms
    stage.catchUp()
  }
  /** Finishes this many attempts in the order in which they began, and returns the names of their runs. */
  async function finish(count, report) {
    const names = []
    while (names.length < count) {
      if (running().length === 0) pass(1010)
      const [attempt] = running()
      names.push(nameOf(attempt))
      await caller.do({ type: 'task-done', ...attempt, output: 'null', ...report })
    }
    return names
  }
  const hire = (concurrency) => caller.do(work('worker', Object.keys(tasks), concurrency))
  return { stage, caller, runs, start, pass, finish, hire, running }
}

const of = (tenant, names) => names.filter((name) => name.startsWith(tenant))

for (const [bottleneck, uses, concurrency] of [
  ['the workers, without uses', undefined, 1],
  ['the workers, with a lock for each run', TENANT_LOCK, 1],
  ['the workers, with a semaphore', POOL, 1],
  ['a semaphore', POOL, 16],
  ['a semaphore, with a lock for each run', [TENANT_LOCK, POOL], 16],
  ['a rate', RATE, 16],
  ['a rate and the workers in turn', RATE, 2],
]) {
  t.test(`keys share by weight when they wait for ${bottleneck}`, async (t) => {
    const { stage, start, finish, hire } = await deployed({ t: { fair: FAIR, uses } })
    await start('a', 250)
    await start('b', 250, { weight: 4 })
    await hire(concurrency)
    const first = await finish(30)
    stage.restoreTwin(new Prng(1))
    const names = await finish(150)
    t.ok(Math.abs(of('b', names).length / names.length - 0.8) <= 0.02, `b had ${of('b', names).length} of 150`)
    const own = of('b', [...first, ...names])
    t.same(
      own,
      own.map((_, at) => `b${at}`),
      'a key keeps its order',
    )
  })
}

for (const uses of [undefined, POOL]) {
  t.test(`a new key is served within one round, and has no credit, ${uses ? 'with' : 'without'} uses`, async (t) => {
    const { start, finish, hire } = await deployed({ t: { fair: { cel: 'input.tenant' }, uses } })
    await start('a', 1200)
    await hire(uses ? 16 : 1)
    await finish(20)
    await start('b', 50)
    const names = await finish(24)
    t.ok(names.indexOf('b0') <= (uses ? 3 : 2), 'only the running tasks and one turn come first')
    t.ok(of('b', names).length <= 12)
  })
}

t.test("cancelling a key's newest run does not move the key forward", async (t) => {
  const { caller, start, finish, hire } = await deployed({ t: { fair: FAIR } })
  await start('a', 5)
  await start('b', 5)
  await hire(1)
  await caller.do({ type: 'cancel-run', id: 'run-a4' })
  t.same(await finish(4), ['a0', 'b0', 'a1', 'b1'])
})

for (const uses of [undefined, POOL]) {
  t.test(`a higher priority goes first, also across tasks, ${uses ? 'with' : 'without'} uses`, async (t) => {
    const { start, finish, hire } = await deployed({ t: { priority: { cel: 'input.rank' }, uses }, plain: {} })
    await start('low', 1, { rank: -1 })
    await start('high', 2, { rank: 5 })
    await hire(1)
    t.same(await finish(6), ['high0', 'high1', 'low0', 'high0', 'high1', 'low0'])
  })
}

t.test('no window sees more starts than the limit, however long the workers were busy', async (t) => {
  const { stage, start, pass, finish, hire, running } = await deployed({ t: { uses: { ...RATE, limit: 4 } } })
  await start('a', 100)
  await hire(3)
  const [prng, startedAt] = [new Prng(7), new Map()]
  const note = () => {
    for (const { attempt } of running()) if (!startedAt.has(attempt[2])) startedAt.set(attempt[2], stage.now)
  }
  for (note(); startedAt.size < 80; note()) {
    if (running().length > 0 && prng.chance(0.6)) await finish(1)
    else pass(prng.pick([50, 400, 900]))
  }
  const times = [...startedAt.values()]
  t.same(
    times.filter((time, at) => time - times[at - 4] < 1000),
    [],
  )
})

t.test('a charge refunds or overdraws the rate, and a repeated report charges once', async (t) => {
  const uses = { ...RATE, cost: { cel: 'input.cost' } }
  const { caller, start, hire, running } = await deployed({ t: { uses, transactional: true } })
  await hire(16)
  await start('a', 1, { cost: 10 })
  const [attempt] = running()
  const report = { type: 'task-done', ...attempt, output: 'null', charges: [{ rate: 'api', cost: 7 }] }
  await caller.batch([report, report, { type: 'confirm', ...attempt }])
  await start('b', 5, { cost: 1 })
  t.equal(running().length, 3)
  t.throws(() => checkVersion(report, 1), /petrel upgrade/)
})

t.test('a semaphore without permits takes them from a quota', async (t) => {
  const { caller, start, hire, running } = await deployed({ t: { uses: { semaphore: 'pool', count: 2 } } })
  await caller.do({ type: 'set-quota', pattern: 'semaphore/*', quota: { permits: 6 } })
  await hire(16)
  await start('a', 5)
  t.equal(running().length, 3)
})

for (const [task, input, cause] of [
  [{ fair: { cel: 'input.none' } }, {}, /^fair: "input.none" cannot be evaluated/],
  [{ fair: { cel: 'input.key' } }, { key: '' }, /^fair: a name has from 1/],
  [{ fair: FAIR }, { weight: 0 }, /^weight: it must be a whole number from 1 to 1000, but it is 0/],
  [{ priority: { cel: 'input.n / 2' } }, { n: 5 }, /^priority: .* but it is 2.5/],
  [{ priority: { cel: 'input.n' } }, { n: '5' }, /^priority: .*input.n is the text "5"/],
  [{ uses: { ...RATE, cost: { cel: 'input.n' } } }, { n: 11 }, /the cost 11 is above the limit 10 of "api"/],
  [{ uses: { ...RATE, cost: { cel: 'input.n' } } }, { n: -1 }, /^uses: cost: .* but it is -1/],
  [{ uses: { ...POOL, count: { cel: 'input.n' } } }, { n: 3 }, /the count 3 is above the 2 permits/],
]) {
  t.test(`an incident names the cause, and no alternate runs: ${cause}`, async (t) => {
    const { runs, start, hire, running } = await deployed({ t: { ...task, retry: 1, alternate: 'spare' }, spare: {} })
    await hire(1)
    await start('a', 1, input)
    t.match(runs.get('run-a0').tasks.find((row) => row?.incident).incident.cause, cause)
    t.same(running(), [])
  })
}

t.test('a deployment checks the options, also against the schema of the input', async (t) => {
  const input = { tenant: 'string', size: 'integer' }
  for (const [task, message] of [
    [{ fair: { cel: 'input.size' } }, /fair.cel: the expression must be text/],
    [{ fair: { key: 'k', weight: { cel: 'input.tenant' } } }, /fair.weight.cel: the expression must be a number/],
    [{ fair: { key: 'k', weight: 0 } }, /fair/],
    [{ priority: { cel: 'input.sise' } }, /priority.cel: unknown field/],
    [{ fair: 'input.tenant' }, /write \{ cel: input.tenant \}/],
    [{ priority: 1, user: 'clerk' }, /has neither/],
    [{ uses: { rate: 'api', limit: 5 } }, /a rate needs per/],
    [{ uses: { ...RATE, per: 'often' } }, /per: expected a duration/],
    [{ uses: { ...RATE, cost: 11 } }, /it is above limit/],
    [{ uses: { ...RATE, cost: { cel: 'input.tenant' } } }, /cost.cel: the expression must be a number/],
  ])
    t.throws(() => prepareWorkflow(JSON.stringify({ workflow: 'w', input, tasks: { t: task } })), message)
})

t.test('cluster version 1 refuses each of the options', async (t) => {
  const uses = [RATE, { rate: 'api' }, { semaphore: 'pool' }, { ...POOL, count: { cel: '1' } }]
  for (const task of [{ fair: 'k' }, { priority: 1 }, ...uses.map((use) => ({ uses: use }))]) {
    const { definition } = deploy('w', { t: task })
    t.throws(() => verifyWorkflow(definition, 1), /petrel upgrade/)
  }
})

t.test("a handler's charge reaches the rate, and must name one that the task uses", async (t) => {
  const cluster = new SimCluster()
  await cluster.elected()
  const client = await cluster.connect()
  const uses = { rate: 'api', limit: 10, per: '1h', cost: 10 }
  await cluster.await(client.deployWorkflow({ workflow: 'w', tasks: { call: { uses } } }))
  const call = ({ charge }) => {
    t.throws(() => charge('other', 1), /did not spend from the rate "other"; it uses "api"/)
    charge('api', 4)
  }
  await cluster.await(client.work({ call }))
  const run = await cluster.await(client.startRun('w', { input: {} }))
  await cluster.await(run.result())
  t.equal(cluster.reference.views.describe('rate/api').marking.available, 6)
})
