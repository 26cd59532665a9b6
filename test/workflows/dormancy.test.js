import t from 'tap'
import { MIB } from '#src/api/memory.js'
import { Machine } from '#src/machine/machine.js'
import { BudgetedMachine } from '../support/budgeted-machine.js'
import { chainOf, deploy, work } from '../support/fillers.js'
import { reportAll, startRun } from '../support/running-fillers.js'

/** Returns a sleep of one second, and a row of tasks after it. */
function tasksAfterSleep(count) {
  const later = Object.entries(chainOf(count)).map(([name, task], at) => [name, at ? task : { after: 'rest' }])
  return { rest: { sleep: '1s' }, ...Object.fromEntries(later) }
}

async function setUp(tasks) {
  const stage = await BudgetedMachine.within(MIB)
  const caller = await stage.caller()
  await caller.do(deploy('w', tasks))
  return { stage, caller, runs: () => stage.machine.workflows.views.allRuns() }
}

t.test(
  'a sleeping run is charged the same however many tasks come later, and for all of them once awake',
  async (t) => {
    const charges = []
    for (const count of [1, 49]) {
      const { stage, caller } = await setUp(tasksAfterSleep(count))
      await caller.do(startRun(0))
      const asleep = stage.machine.memory.usedBy('runs')
      stage.now += 1000
      stage.catchUp()
      charges.push({ asleep, awake: stage.machine.memory.usedBy('runs') })
    }
    const [few, many] = charges
    t.equal(many.asleep, few.asleep)
    t.ok(few.asleep < 1800, `a sleeping run is charged ${few.asleep} bytes`)
    t.ok(many.awake > few.awake + 48_000)
  },
)

t.test('a run with other work, or with an incident, keeps its whole charge', async (t) => {
  const { stage, caller, runs } = await setUp({ rest: { sleep: '1h' }, other: { retry: { attempts: 1 } } })
  const isDormant = () => runs()[0].row.dormantBytes !== undefined
  await caller.do(startRun(0))
  t.equal(isDormant(), false)
  await caller.do(work('worker', ['other']))
  await reportAll(caller, stage, { type: 'task-failed', cause: 'no' })
  t.equal(isDormant(), false)
  await caller.do({ type: 'resolve-incident', incident: runs()[0].tasks[1].incident.id, as: 'complete' })
  t.equal(isDormant(), true)
})

t.test('items that sleep do not make their run dormant', async (t) => {
  const { stage, caller, runs } = await setUp({ rest: { forEach: '[1, 2]', sleep: '1s' }, next: { after: 'rest' } })
  await caller.do(startRun(0))
  t.equal(runs()[0].row.dormantBytes, undefined)
  t.equal(new Machine(stage.records()).memory.used, stage.used)
  stage.now += 1000
  stage.catchUp()
  t.equal(runs()[0].jobs[0].row.state, 'queued')
})

t.test('a dormant run can be paused past its time, migrated and resumed', async (t) => {
  const { stage, caller, runs } = await setUp(tasksAfterSleep(1))
  await caller.do(startRun(0))
  const [run] = runs()
  await caller.do(deploy('w', tasksAfterSleep(5)))
  await caller.do({ type: 'migrate-run', id: 'run-0', version: 2 })
  t.same([run.row.version, run.row.dormantBytes > 0], [2, true])
  await caller.do({ type: 'pause-run', id: 'run-0' })
  stage.now += 5000
  stage.catchUp()
  t.equal(run.jobs[0].row.state, 'sleeping')
  await caller.do({ type: 'resume-run', id: 'run-0' })
  t.same([run.jobs[0].row.state, run.row.dormantBytes], ['queued', undefined])
})

t.test('more sleepers than could be awake at once all finish, and memory stays below the ceiling', async (t) => {
  const tasks = { ...tasksAfterSleep(10), again: { after: 't9', sleep: '1s' }, last: { after: 'again' } }
  const { stage, caller, runs } = await setUp(tasks)
  const { memory, workflows } = stage.machine
  t.equal((await caller.repeat((at) => startRun(at))).refusal.code, 'LIMIT')
  const started = runs().length
  t.ok(started > 500, `${started} runs were admitted`)
  stage.now += 1000
  stage.catchUp()
  const { overdue } = workflows.components.jobs.sleepers
  t.ok(overdue.size > started / 2)
  const [head] = workflows.views.listRun({ kind: 'admin' }, overdue.first.run.row.id)([])
  t.match(JSON.stringify(head.items()), /"rest":\{"state":"blocked"/)
  const restored = new Machine(stage.records())
  t.same([restored.memory.used, restored.nextDue], [memory.used, stage.machine.nextDue])

  await caller.do(work('worker', Object.keys(tasks), 100))
  let [finished, most] = [0, 0]
  for (let round = 0; round < 1000 && finished < started; round++) {
    await reportAll(caller, stage, { type: 'task-done', output: 'null' })
    most = Math.max(most, memory.used)
    finished += runs().filter(({ row }) => row.status === 'done').length
    await caller.removeRuns()
    stage.now += 1000
    stage.catchUp()
  }
  t.equal(finished, started)
  t.ok(most < memory.ceiling)
})
