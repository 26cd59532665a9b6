import t from 'tap'
import { Prng } from '#chaos/random.js'
import { LIMITS } from '#src/api/limits.js'
import { Machine } from '#src/machine/machine.js'
import { BudgetedMachine } from '../support/budgeted-machine.js'
import { deploy, work } from '../support/fillers.js'
import { lock } from '../support/machine-driver.js'
import { reportAll, runningAttempts, startRun } from '../support/running-fillers.js'

const BACKLOG = LIMITS.askingTasks + 100
const TENANT_LOCK = { lock: { cel: '"tenant-" + input.tenant' } }

const runOf = (tenant, at) => startRun(`${tenant}-${at}`, JSON.stringify({ tenant, order: String(at) }))
const runningIds = ({ machine }) =>
  runningAttempts(machine).map(({ attempt: [run] }) => machine.workflows.components.runs.findByNumber(run).row.id)

/** A backlog of runs for each tenant, whose locks a client holds. */
async function blocked(uses, tenants = ['a'], machine = Machine.forNewCluster()) {
  const stage = Object.assign(new BudgetedMachine(), { machine })
  const [holder, caller] = [await stage.caller(), await stage.caller()]
  await caller.do(deploy('w', { t: { uses } }))
  for (const tenant of tenants) {
    await holder.do({ type: 'request', targets: [lock(`tenant-${tenant}`)], mode: 'wait' })
    await caller.all(BACKLOG, (at) => runOf(tenant, at))
  }
  return { stage, holder, caller }
}

t.test("a run starts although other tenants' runs wait for their locks, which then follow in order", async (t) => {
  const { stage, holder, caller } = await blocked(TENANT_LOCK, ['a', 'c'])
  await caller.do(work('worker', ['t']))
  await caller.do(runOf('b', 0))
  t.same(runningIds(stage), ['run-b-0'])
  t.equal(stage.machine.counts.waiters, 2 * LIMITS.askingTasks)

  await holder.do({ type: 'end', request: 0, as: 'finish' })
  const order = []
  for (let attempt; ([attempt] = runningAttempts(stage.machine)).length > 0;) {
    order.push(...runningIds(stage))
    await caller.do({ type: 'task-done', ...attempt, output: 'null' })
  }
  t.same(order, ['run-b-0', ...Array.from({ length: BACKLOG }, (_, at) => `run-a-${at}`)])
})

t.test('the same where each run also uses a lock of its own', async (t) => {
  const { stage, caller } = await blocked([TENANT_LOCK, { lock: { cel: 'input.tenant + input.order' } }])
  await caller.do(work('worker', ['t']))
  await caller.do(runOf('b', 0))
  t.same(runningIds(stage), ['run-b-0'])
})

t.test('a run that cluster version 1 held back starts with the upgrade', async (t) => {
  const { stage, holder, caller } = await blocked(TENANT_LOCK, ['a'], new Machine())
  await caller.do(work('worker', ['t']))
  await caller.do(runOf('b', 0))
  t.same(runningIds(stage), [])
  t.notMatch([...stage.records().values()].join(), /wants/, 'version 1 stores nothing new')
  stage.restoreTwin(new Prng(1))
  await caller.do({ type: 'upgrade', version: 2 })
  t.same(runningIds(stage), ['run-b-0'])
  await holder.close()
  await reportAll(caller, stage, { type: 'task-done', output: 'null' })
  t.equal(stage.machine.workflows.components.jobs.taskQueues.size, 0)
})

t.test('a worker that comes or goes makes only so many runs ask or withdraw in one entry', async (t) => {
  const { stage } = await blocked(TENANT_LOCK, ['a', 'c'])
  const { lease } = await stage.caller()
  const waitersAfterEachEntry = (command) => {
    const counts = [stage.machine.counts.waiters]
    for (stage.apply({ ...command, lease, client: 'c' }); ; stage.apply()) {
      if (counts.push(stage.machine.counts.waiters) === 3) stage.restoreTwin(new Prng(1))
      if (stage.machine.nextDue > stage.now) return counts
    }
  }
  const rising = waitersAfterEachEntry({ type: 'batch', seq: 0, ack: 0, operations: [work('worker', ['t'])] })
  const falling = waitersAfterEachEntry({ type: 'close' })
  t.same([rising.at(-1), falling.at(-1)], [2 * LIMITS.askingTasks, 0])
  for (const counts of [rising, falling])
    t.ok(
      counts.slice(1).every((count, at) => Math.abs(count - counts[at]) <= 500),
      counts.join(),
    )
})
