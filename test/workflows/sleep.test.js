import t from 'tap'
import { parseIsoTime } from '#src/base/iso-time.js'
import { Machine } from '#src/machine/machine.js'
import { readWorkflow, verifyWorkflow } from '#src/spec/workflow/read.js'
import { deploy } from '../support/fillers.js'
import { MachineDriver } from '../support/machine-driver.js'
import { setUpSchedules } from '../support/schedules.js'
import { setUpWorkflow } from '../support/workflows.js'

const DAY_MS = 86_400_000
const NOON = '2031-05-01T12:00:00Z'

function drive(tasks) {
  const driver = new MachineDriver()
  const client = driver.client()
  client.do(deploy('w', tasks))
  const run = (id = 'r') => driver.machine.workflows.views.getRun(id)
  return {
    driver,
    run,
    start: (input = {}, id = 'r') => client.do({ type: 'start-run', workflow: 'w', id, input: JSON.stringify(input) }),
    status: (id) => run(id).row.status,
    reportTime: (wall) => driver.apply({ type: 'report-time', wall, client: '', version: 2 }),
  }
}

t.test('a sleep needs no worker, shows when it wakes, and has the output null', async (t) => {
  const { call, start, view, states } = await setUpWorkflow({
    first: { sleep: '5s' },
    second: { after: 'first', sleep: { cel: 'input.ms * 2' } },
  })
  const run = await start({ ms: 1500 })
  t.same(await states(), { first: 'sleeping', second: 'waiting' })
  const { tasks, startedAt } = await view()
  t.same([tasks.first.wakesAt, tasks.second.wakesAt], [startedAt + 5000, null])
  t.same((await call(run.result())).output, { first: null, second: null })
  const sleptMs = (await view()).endedAt - startedAt
  t.ok(sleptMs >= 8000 && sleptMs < 8500, `it slept for ${sleptMs} ms of simulated time`)
})

t.test('a sleep of ten years is not a millisecond early, whatever the wall clock says', async (t) => {
  const { driver, start, status, reportTime } = drive({ rest: { sleep: '3653d' } })
  start()
  reportTime(Date.parse('2999-01-01T00:00:00Z'))
  driver.elapse(3653 * DAY_MS - 1)
  t.equal(status(), 'running')
  driver.elapse(1)
  t.equal(status(), 'done')
})

t.test('a sleep until a time follows the wall clock alone', async (t) => {
  const { driver, start, status, reportTime } = drive({ rest: { sleep: { until: { cel: 'input.at' } } } })
  start({ at: '2031-05-01T14:00+02:00' })
  driver.elapse(100 * 365 * DAY_MS)
  reportTime(Date.parse(NOON) - 1)
  t.equal(status(), 'running')
  t.equal(driver.machine.workflows.untilWallClockNeeded(Date.parse(NOON) - 7), 7)
  reportTime(Date.parse(NOON))
  t.equal(status(), 'done')
  t.equal(driver.machine.workflows.untilWallClockNeeded(Date.parse(NOON)), Infinity)
})

t.test('cancelling a run ends its sleeps', async (t) => {
  const { driver, start, run } = drive({ a: { sleep: '1h' }, b: { sleep: { until: NOON } } })
  start()
  driver.do({ type: 'cancel-run', id: 'r' })
  t.same([run().jobs, run().tasks.map(({ state }) => state)], [[], ['stopped', 'stopped']])
  const { byLogTime, byWallTime } = driver.machine.workflows.components.jobs.sleepers
  t.same([byLogTime.size, byWallTime.size], [0, 0])
})

t.test('a computed value that is no duration or time opens an incident', async (t) => {
  for (const [sleep, value, cause] of [
    [{ cel: 'input.x' }, 'soon', /^sleep: "soon" is not a duration/],
    [{ cel: 'input.x' }, -1, /^sleep: -1 is not a duration/],
    [{ cel: 'input.x' }, '3654d', /up to ten years/],
    [{ cel: 'input.x' }, true, /^sleep: .*a duration/],
    [{ cel: 'input.y' }, 1, /^sleep: "input.y" cannot be evaluated/],
    [{ until: { cel: 'input.x' } }, '2031-05-01T12:00:00', /with an offset from UTC/],
    [{ until: { cel: 'input.x' } }, 1_900_000_000, /^sleep: .*a time/],
  ]) {
    const { driver, start, run, status } = drive({ rest: { sleep } })
    start({ x: value })
    const { incident } = run().tasks[0]
    t.match(incident.cause, cause)
    driver.do({ type: 'resolve-incident', incident: incident.id, as: 'complete' })
    t.equal(status(), 'done')
  }
})

t.test('sleeps that are due together wake over many entries, in the same order after a restore', async (t) => {
  for (const sleep of ['1s', { until: NOON }]) {
    const { driver, start, status } = drive({ rest: { sleep } })
    const ids = Array.from({ length: 700 }, (_, at) => `r${at}`)
    for (const id of ids) start({}, id)
    const twin = new Machine(
      driver.machine.store
        .takeChanges()
        .changes.filter(([, value]) => value)
        .reverse(),
    )
    const commands = sleep === '1s' ? [] : [{ type: 'report-time', wall: Date.parse(NOON), client: '', version: 2 }]
    for (const woken of [256, 512, 700]) {
      for (const machine of [driver.machine, twin]) machine.apply(1000, commands)
      t.equal(ids.findLastIndex((id) => status(id) === 'done') + 1, woken)
      t.equal(twin.store.hash(), driver.machine.store.hash())
    }
  }
})

t.test('a definition with a bad sleep is refused', async (t) => {
  const definitionWith = (rest) => JSON.stringify({ workflow: 'w', tasks: { rest } })
  for (const [task, message] of [
    [{ sleep: '4000d' }, /expected a duration/],
    [{ sleep: '3654d' }, /up to ten years/],
    [{ sleep: { until: '2031-05-01' } }, /with an offset from UTC/],
    [{ sleep: { cel: '1 > 2' } }, /the expression must be/],
    [{ sleep: { until: { cel: '5' } } }, /the expression must be/],
    [{ sleep: '1s', user: 'clerk' }, /both sleep and user/],
    [{ sleep: '1s', timeout: '2s' }, /takes no timeout/],
    [{ sleep: '1s', uses: [{ lock: 'a' }] }, /takes no uses/],
  ])
    t.throws(() => verifyWorkflow(definitionWith(task)), message)
  t.throws(() => verifyWorkflow(definitionWith({ sleep: '1s' }), 1), /petrel upgrade/)
  const { definition } = readWorkflow(`workflow: w\ntasks:\n  rest:\n    sleep:\n      until: ${NOON}\n`)
  t.same(definition.tasks.rest.sleep, { until: NOON }, 'a time in YAML needs no quotes')
})

t.test('times are read with their offsets, and rounded up', async (t) => {
  const noon = Date.parse(NOON)
  t.same(['2031-05-01T06:30-05:30', '2031-05-01 12:00:00.25Z', '2031-05-01T12:00:00.000000001Z'].map(parseIsoTime), [
    noon,
    noon + 250,
    noon + 1,
  ])
  for (const text of ['2031-02-30T12:00Z', '2031-05-01T24:00Z', '2031-05-01T12:00+24:00', '2031-05-01T12:00', 'May 1'])
    t.equal(parseIsoTime(text), undefined, text)
})

t.test('after an outage a time is kept, a duration is not shortened, and the view is corrected', async (t) => {
  const { client, call, now, outageUntil, jumpTo } = await setUpSchedules('2031-04-01T00:00')
  const tasks = { time: { sleep: { until: NOON } }, duration: { sleep: '1h' } }
  await call(client.deployWorkflow({ workflow: 'w', tasks }))
  await call(client.startRun('w', { id: 'r' }))
  const view = async () => (await call(client.getRun('r'))).tasks
  await outageUntil('2031-05-01T11:59')
  const { time, duration } = await view()
  t.same([time.state, time.wakesAt, duration.state], ['sleeping', Date.parse(NOON), 'sleeping'])
  t.ok(Math.abs(duration.wakesAt - now() - 3_600_000) < 10_000, 'nearly the whole hour is left')
  await jumpTo('2031-05-01T11:59:58')
  t.equal((await view()).time.state, 'sleeping')
  await jumpTo('2031-05-01T11:59:59')
  t.match(await view(), { time: { state: 'done' }, duration: { state: 'sleeping' } })
})
