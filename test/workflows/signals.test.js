import t from 'tap'
import { LIMITS } from '#src/api/limits.js'
import { deploy } from '../support/fillers.js'
import { MachineDriver } from '../support/machine-driver.js'
import { setUpCluster } from '../support/messaging.js'
import { setUpWorkflow } from '../support/workflows.js'

const DAY_MS = 86_400_000

function drive(tasks) {
  const driver = new MachineDriver()
  driver.do(deploy('w', tasks))
  driver.do({ type: 'start-run', workflow: 'w', id: 'r', input: '{}' })
  const send = (name, body, id) => driver.do({ type: 'signal-run', run: 'r', name, body: JSON.stringify(body), id })
  return { driver, send, run: () => driver.machine.workflows.views.getRun('r') }
}

t.test('each signal goes to one wait in order, whether it comes early or late, and an id counts once', async (t) => {
  const { call, admin, start, view, states } = await setUpWorkflow({
    gate: { waitFor: 'open' },
    first: { after: 'gate', waitFor: 'part' },
    second: { after: 'gate', waitFor: 'part' },
    third: { after: 'second', waitFor: 'part', timeout: '3650d' },
  })
  const run = await start()
  const send = async (name, body, id) => (await call(admin.signalRun('r', name, body, { id }))).duplicate
  t.same([await send('part', 1, 'a'), await send('part', 9, 'a'), await send('part', 2)], [false, true, false])
  t.same((await view()).signals, { part: 2 })
  t.equal(await send('open', undefined, 'a'), false, 'each name has ids of its own')
  t.equal(await send('part', 9, 'a'), true, 'an id is remembered after its signal has been consumed')
  t.same(await states(), { gate: 'done', first: 'done', second: 'done', third: 'listening' })
  const { tasks, history } = await view()
  t.same(tasks.third.signal, { name: 'part', timeoutAt: history.at(-1).at + 3650 * DAY_MS })
  await send('part', 3, 'c')
  t.same((await call(run.result())).output, { gate: null, first: 1, second: 2, third: 3 })
  t.equal(await send('part', 3, 'c'), true, 'an id is remembered after the run has ended')
  await t.rejects(send('part', 4, 'd'), { code: 'CLOSED', message: /has already ended as done/ })
  await t.rejects(send('prat', 4), { code: 'INVALID', message: /unknown signal "prat".*"part"/ })
  await t.rejects(call(admin.signalRun('other', 'part')), { code: 'NOT_FOUND' })
})

t.test('only a token that covers the workflow may signal its runs', async (t) => {
  const { call, admin, process, start, view } = await setUpWorkflow({ wait: { waitFor: 'go' } })
  await start()
  const clientWith = async (name, prefix) => {
    const { secret: token } = await call(admin.admin.createToken(name, { kind: 'client', prefixes: [prefix] }))
    return (await process(undefined, { token })).client
  }
  const [outsider, insider] = [await clientWith('outsider', 'x'), await clientWith('insider', 'w')]
  await call(insider.signalRun('r', 'go', 1, { id: 'a' }))
  await t.rejects(call(outsider.signalRun('r', 'go', 1, { id: 'a' })), { code: 'FORBIDDEN' })
  t.match((await view()).history.at(-2), { task: 'wait', type: 'done', token: 'insider' })
})

t.test('a wait that times out goes to its alternate, and not before its time', async (t) => {
  const { driver, send, run } = drive({ wait: { waitFor: 'go', timeout: '400d', alternate: 'b' }, b: { waitFor: 'b' } })
  driver.elapse(400 * DAY_MS - 1)
  t.equal(run().tasks[0].state, 'active')
  driver.elapse(1)
  send('go', 'late')
  t.equal(run().tasks[0].state, 'replaced')
  send('b', 'instead')
  t.same(run().outputsOf(run().taskPlans), { wait: 'instead' })
})

t.test('a signal that comes during an incident is consumed by the retry', async (t) => {
  const { driver, send, run } = drive({ wait: { waitFor: 'go', timeout: '1s' } })
  driver.elapse(1000)
  send('go', 1)
  driver.do({ type: 'resolve-incident', incident: run().tasks[0].incident.id, as: 'retry' })
  t.same(run().outputsOf(run().taskPlans), { wait: 1 })
})

t.test('a run keeps a limited number and size of early signals, and frees them when it is removed', async (t) => {
  const tasks = { gate: { waitFor: 'open' }, wait: { after: 'gate', waitFor: 'go' } }
  for (const [count, body] of [
    [LIMITS.keptSignals, 1],
    [LIMITS.keptSignalBytes / LIMITS.valueBytes, 'x'.repeat(LIMITS.valueBytes - 2)],
  ]) {
    const { driver, send, run } = drive(tasks)
    for (let at = 0; at < count; at++) send('go', body, `s${at}`)
    t.match(send('go', body, 'more'), { error: { code: 'LIMIT', message: /can keep at most/ } })
    t.match(send('go', body, 's0'), { count: 0 })
    t.match(send('open', null), { count: 1 }, 'a signal that a task is waiting for needs no room')
    t.equal(run().row.status, 'done')
    driver.do({ type: 'remove-run', id: 'r' })
    t.equal(driver.machine.workflows.components.memory.usedBy('runs'), 0)
  }
})

t.test('a repeated wait takes one kept signal in each entry, and remembers a limited number of ids', async (t) => {
  const { driver, send, run } = drive({
    gate: { waitFor: 'open' },
    wait: { after: 'gate', waitFor: 'go', until: 'output.wait < 0' },
  })
  for (const at of [0, 1, 2]) send('go', at, `s${at}`)
  send('open', null)
  t.same([run().tasks[1].repeat.previous, run().mailbox.kept.size], ['0', 2])
  for (let at = 3; at <= LIMITS.signalIds; at++) send('go', at, `s${at}`)
  driver.elapse(1)
  t.same([run().tasks[1].repeat.iteration, run().mailbox.size], [LIMITS.signalIds + 2, LIMITS.signalIds])
  t.same([send('go', 1, 's1').count, send('go', 0, 's0').count], [0, 1])
})

t.test('a cluster of version 1 refuses signals and repeats, and names the upgrade', async (t) => {
  const { call, admin } = await setUpCluster({ version: 1 })
  const message = /petrel upgrade/
  await t.rejects(call(admin.signalRun('r', 'go')), { message })
  for (const task of [{ waitFor: 'go' }, { until: 'output.task', every: 0 }])
    await t.rejects(call(admin.deployWorkflow({ workflow: 'w', tasks: { task } })), { message })
})

t.test('keys that do not fit a wait are refused', async (t) => {
  const { call, admin } = await setUpWorkflow({ a: {} })
  for (const [task, message] of [
    [{ waitFor: 'go', user: 'clerk' }, /both waitFor and user/],
    [{ waitFor: 'go', uses: { lock: 'a' } }, /takes no uses/],
    [{ waitFor: 'go', timeout: '4000d' }, /ten years/],
    [{ timeout: '25d' }, /up to 24d/],
  ])
    await t.rejects(call(admin.deployWorkflow({ workflow: 'bad', tasks: { task } })), { code: 'INVALID', message })
})
