import t from 'tap'
import { Prng } from '#chaos/random.js'
import { SimCluster } from '#chaos/sim/cluster.js'
import { Machine } from '#src/machine/machine.js'
import { BudgetedMachine } from '../support/budgeted-machine.js'
import { deploy } from '../support/fillers.js'
import { HOUR, INSTANT, iso, setUpSchedules, SLOW } from '../support/schedules.js'

const START = '2027-01-01T00:30'
const at = (hour) => `2027-01-01T${hour}:00`
const hourly = { every: '1h', workflow: 'slow' }
const creation = (name, rest) => ({ type: 'create-schedule', name, workflow: 'w', input: '{}', every: HOUR, ...rest })

t.test('a handler learns its tick, and the view shows the run', async (t) => {
  const { client, call, create, jumpTo, view } = await setUpSchedules(START)
  const seen = []
  await call(client.work({ a: ({ schedule, input }) => void seen.push({ ...schedule, input }) }))
  await create({ ...hourly, input: { n: 1 } })
  await jumpTo(at('01'))
  const tick = Date.parse(`${at('01')}Z`)
  const id = 's@2027-01-01T01:00:00Z'
  t.match(await view(), { state: 'active', started: 1, nextTick: tick + HOUR, lastRun: { id, tick, status: 'done' } })
  t.same((await call(client.getRun(id))).schedule, { name: 's', tick })
  await call((await call(client.triggerSchedule('s'))).result())
  t.same(seen, [
    { name: 's', tick, input: { n: 1 } },
    { name: 's', tick: null, input: { n: 1 } },
  ])
})

t.test('creating a schedule again changes nothing, and other settings replace the old ones', async (t) => {
  const { cluster, client, call, create, jumpTo, ticks, view } = await setUpSchedules(START)
  await create({ every: '1h', input: { a: 1, b: 2 } })
  await jumpTo(at('01'))
  const revision = () => cluster.reference.schedules.table.get('s').revision
  const before = revision()
  await create({ every: '60m', input: { b: 2, a: 1 }, catchUp: 1 })
  t.equal(revision(), before)
  await create({ cron: '0,15 * * * *' })
  await jumpTo('2027-01-01T01:15')
  t.same(ticks, [at('01'), '2027-01-01T01:15'])
  await call(client.pauseSchedule('s'))
  await create({ every: '1h' })
  t.match(await view(), { state: 'paused', nextTick: null, started: 2, cron: null, every: HOUR })
  await jumpTo('2027-01-01T04:30')
  await call(client.resumeSchedule('s'))
  t.equal(iso((await view()).nextTick), at('05'))
  await cluster.run(500)
  await jumpTo(at('05'))
  t.match(await view(), { started: 3, missed: 0 })
  await call(client.deleteSchedule('s'))
  await jumpTo(at('06'))
  t.equal(ticks.length, 3)
  await t.rejects(view(), { code: 'NOT_FOUND' })
})

for (const [overlap, state, hours] of [
  [undefined, { state: 'active', skipped: 2, missed: 0 }, ['01']],
  ['wait', { state: 'waiting', skipped: 0, missed: 1 }, ['01', '03']],
  ['allow', { state: 'active', skipped: 0, missed: 0 }, ['01', '02', '03']],
]) {
  t.test(`overlap: ${overlap}`, async (t) => {
    const { cluster, client, call, create, jumpTo, ticks, view } = await setUpSchedules(START)
    await create({ ...hourly, overlap })
    for (const hour of ['01', '02', '03']) await jumpTo(at(hour))
    t.match(await view(), state)
    if (overlap !== 'allow') await t.rejects(call(client.triggerSchedule('s')), { message: /is still running/ })
    await call(client.work({ a: () => null }))
    await cluster.run(1000)
    t.same(ticks, hours.map(at))
  })
}

t.test('bad settings are refused with their cause, and a bad timing is never proposed', async (t) => {
  const { cluster, create } = await setUpSchedules(START)
  let proposed = 0
  cluster.on('committed', ({ data }) => (proposed += Number(data.includes('create-schedule'))))
  for (const [settings, message] of [
    [{}, /either "cron" or "every"/],
    [{ cron: '* * * * *', every: '1h' }, /cannot have both/],
    [{ every: '1h', timezone: 'UTC' }, /applies only to "cron"/],
    [{ every: 60 }, /at least 1s/],
    [{ every: 'daily' }, /every/],
    [{ cron: '* * *' }, /five fields/],
    [{ cron: '2030-01-01T00:00:00' }, /five fields/],
    [{ cron: '61 * * * *' }, /"61 \* \* \* \*" is not valid: .*minute/],
    [{ cron: '*/0 * * * *' }, /is not valid/],
    [{ cron: '@reboot' }, /is not valid/],
    [{ cron: '0 0 30 2 *' }, /never fires/],
    [{ cron: '* * 31 2,4,6,9,11 *' }, /never fires/],
    [{ cron: '* 2 * 3 SUN#L', timezone: 'Europe/Berlin' }, /never fires/],
    [{ cron: '* * * * * *' }, /five fields.*use "every"/],
    [{ cron: '0 0 1 * +MON#2' }, /never fires/],
    [{ cron: '* * * * *', timezone: 'Mars/Olympus' }, /"Mars\/Olympus" is unknown/],
    [{ cron: '* * * * *', timezone: 'BST' }, /"BST" is an abbreviation/],
    [{ cron: '* * * * *', timezone: '' }, /is unknown/],
    [{ every: '1h', timeZone: 'UTC' }, /timeZone/],
  ])
    await t.rejects(create(settings), { code: 'INVALID', message }, JSON.stringify(settings))
  t.equal(proposed, 0)
  await t.rejects(create({ every: '1h', workflow: 'missing' }), { code: 'NOT_FOUND' })
  await t.rejects(create({ every: '1h', overlap: 'skip', catchUp: 2 }), { message: /needs overlap "wait"/ })
})

t.test('a cluster of version 1 refuses schedules', async (t) => {
  const cluster = new SimCluster({ version: 1 })
  await cluster.elected()
  const client = await cluster.connect()
  const created = client.createSchedule({ name: 's', workflow: 'w', every: '1h' })
  await t.rejects(cluster.await(created), { message: /petrel upgrade/ })
})

const OBSTACLES = {
  NOT_FOUND: [(client) => client.retireWorkflow('slow'), (client) => client.deployWorkflow(SLOW)],
  INVALID: [
    (client) => client.deployWorkflow({ ...SLOW, input: { n: 'number' } }),
    (client) => client.createSchedule({ name: 's', ...hourly, input: { n: 1 } }),
  ],
  LIMIT: [
    (client) => client.startRun('slow').then(() => client.admin.setLimits({ runs: 1 })),
    (client) => client.admin.setLimits({ runs: null }),
  ],
}

for (const [code, [obstruct, repair]] of Object.entries(OBSTACLES)) {
  t.test(`a tick that gets ${code} shows the error, and starts after the repair`, async (t) => {
    const { client, call, create, jumpTo, ticks, view } = await setUpSchedules(START)
    await create(hourly)
    await call(obstruct(client))
    await jumpTo(at('01'))
    await jumpTo('2027-01-01T01:40')
    t.match(await view(), { state: 'failing', nextTick: Date.parse(`${at('01')}Z`), lastError: { code } })
    await call(repair(client))
    await jumpTo('2027-01-01T01:42')
    t.same(ticks, [at('01')])
    t.match(await view(), { state: 'active', missed: 0, lastError: { code } })
  })
}

t.test("a token must cover a schedule's name and its workflow", async (t) => {
  const { cluster, client, call, create } = await setUpSchedules(START)
  await call(client.deployWorkflow({ ...INSTANT, workflow: 'shop-w' }))
  await create({ name: 'shop-foreign', every: '1h' })
  const { secret } = await call(client.admin.createToken('shop', { kind: 'client', prefixes: ['shop-'] }))
  const shop = await cluster.connect({ token: secret })
  const createAsShop = (name, workflow) => call(shop.createSchedule({ name, workflow, every: '1h' }))
  await createAsShop('shop-own', 'shop-w')
  await t.rejects(createAsShop('other', 'shop-w'), { code: 'FORBIDDEN' })
  await t.rejects(createAsShop('shop-own', 'instant'), { code: 'FORBIDDEN' })
  await t.rejects(createAsShop('shop-foreign', 'shop-w'), { code: 'FORBIDDEN' })
  for (const verb of ['get', 'pause', 'resume', 'trigger', 'delete'])
    await t.rejects(call(shop[`${verb}Schedule`]('shop-foreign')), { code: 'FORBIDDEN' }, verb)
  const namesFor = async (who, options) => (await call(who.listSchedules(options))).map(({ name }) => name)
  t.same(await namesFor(shop), ['shop-own'])
  t.same(await namesFor(client, { limit: 1 }), ['shop-foreign'])
  t.same(await namesFor(client, { after: 'shop-foreign' }), ['shop-own'])
  t.same(await namesFor(client, { workflow: 'instant' }), ['shop-foreign'])
})

t.test('a step that reaches the log twice counts once, even for a schedule that was created anew', async (t) => {
  const stage = new BudgetedMachine()
  const caller = await stage.caller()
  await caller.do(deploy('w', { a: {} }))
  await caller.do(creation('s', { overlap: 'allow' }))
  const { table } = stage.machine.schedules
  const step = { name: 's', revision: table.get('s').revision, next: HOUR, due: { runId: 'r', following: 2 * HOUR } }
  const command = { type: 'advance-schedules', wall: HOUR, steps: [step], client: '', version: 2 }
  stage.apply(command, command)
  t.equal(table.get('s').started, 1)
  stage.restoreTwin(new Prng(1))
  await caller.do({ type: 'delete-schedule', name: 's' })
  await caller.do(creation('s'))
  stage.apply(command)
  t.equal(table.get('s').started, 0)
})

t.test('schedules count against the memory budget', async (t) => {
  const stage = await BudgetedMachine.within(1024 * 1024)
  const caller = await stage.caller()
  await caller.do(deploy('w', { a: {} }))
  const input = JSON.stringify({ text: 'x'.repeat(200_000) })
  const outcomes = []
  for (const name of 'abcdefa') outcomes.push((await caller.batch([creation(name, { input })]))[0].error?.code)
  t.same(outcomes.slice(4), [undefined, 'LIMIT', undefined])
  t.ok(stage.machine.memory.usedBy('schedules') > 1_000_000)
})

t.test(
  '10,000 schedules from a backup are due at once, and start in small entries while clients are served',
  async (t) => {
    const stage = new BudgetedMachine()
    const caller = await stage.caller()
    await caller.do(deploy('w', { a: {} }))
    await caller.all(10_000, (at) => creation(`s${at}`, { every: undefined, cron: '0 * * * *' }))
    const records = stage.records()
    const restored = new Machine(records)
    restored.resetForNewCluster(0, 1000)
    for (const [key, value] of restored.store.takeChanges().changes)
      if (value === null) records.delete(key)
      else records.set(key, value)
    const from = { records: [...records], hash: restored.store.hash(), stamp: 0 }
    const { cluster, client, call, clock, ticks } = await setUpSchedules(START, {
      from,
      size: 1,
      restores: 0,
      hashes: 0,
    })
    await cluster.run(2000)
    let [before, largest] = [0, 0]
    cluster.on('committed', () => ([before, largest] = [ticks.length, Math.max(largest, ticks.length - before)]))
    clock.offset += HOUR / 2
    await cluster.until(() => ticks.length > 0)
    await call(client.lock('a').acquire())
    t.ok(ticks.length < 1000)
    await cluster.until(() => ticks.length >= 10_000)
    await cluster.run(1000)
    t.same([ticks.length, largest <= 100], [10_000, true])
    t.equal((await call(client.listSchedules({ limit: 20_000 }))).filter(({ started }) => started === 1).length, 10_000)
  },
)
