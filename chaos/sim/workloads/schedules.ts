import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import type { Workload, WorkloadContext } from './workload.js'

/** A run of this workflow ends and is removed at once, so that its id cannot be what keeps a tick from repeating. */
const WORKFLOW = { workflow: 'scheduled', retention: 1, tasks: { a: { when: '"never" in input' } } }
const PERIOD_MS = 1000

/**
 * Clients keep creating the schedule `steady` with the same settings, and they change, pause, trigger and delete the
 * schedule `changing`. No tick may start two runs, and each tick of `steady` must start a run or be counted as missed.
 */
export function schedules({ reference }: WorkloadContext): Workload {
  const startedTicks = new Set<string>()
  let lastNumber = 0
  let firstTick: number | undefined

  function checkNewRuns(): void {
    for (const { row } of reference.workflows.components.runs.byNumber.take(lastNumber, Infinity)) {
      lastNumber = row.number
      if (row.schedule?.name !== 'steady') continue
      check(!startedTicks.has(row.id), 'a tick starts one run', () => `${row.id} started twice`)
      startedTicks.add(row.id)
    }
  }

  function checkAllTicksCounted(): void {
    const row = reference.schedules.table.get('steady')
    if (row?.next == null) return
    const counted = row.started + (row.missed?.count ?? 0)
    firstTick ??= row.next - counted * PERIOD_MS
    const due = (row.next - firstTick) / PERIOD_MS
    check(
      counted === due && row.started === startedTicks.size,
      'each tick starts a run or is counted as missed',
      () =>
        `of ${due} ticks, ${counted} are counted, ${row.started} as started, and there were ${startedTicks.size} runs`,
    )
  }

  function change({ client, prng }: SimUser): Promise<unknown> {
    const name = 'changing'
    const timing = prng.pick([{ every: '2s' }, { cron: '* * * * *', timezone: 'Europe/Berlin' }])
    return prng.pick<() => Promise<unknown>>([
      () => client.createSchedule({ name, workflow: WORKFLOW.workflow, ...timing, catchUp: prng.pick([0, 1, 3]) }),
      () => client.pauseSchedule(name),
      () => client.resumeSchedule(name),
      () => client.triggerSchedule(name),
      () => client.getSchedule(name),
      () => client.deleteSchedule(name),
    ])()
  }

  return {
    protocols: {},
    mayRunTogether: () => true,

    checkEntry() {
      checkNewRuns()
      checkAllTicksCounted()
    },

    async cleanUp(cluster) {
      if (reference.schedules.table.size === 0) return
      const client = await cluster.connect()
      for (const { name } of await cluster.await(client.listSchedules()))
        await cluster.await(client.deleteSchedule(name))
      await cluster.await(client.close())
    },

    async step(user) {
      const { client, prng } = user
      // Cluster version 1 has no schedules.
      if (reference.settings.version < 2) return user.hold('lock/unscheduled', 'lock', client.lock('unscheduled'))
      if (!(await user.call('deploy', client.deployWorkflow(WORKFLOW))).ok) return false
      const steady = { name: 'steady', workflow: WORKFLOW.workflow, every: PERIOD_MS }
      const { ok } = await user.call('create a schedule', client.createSchedule(steady))
      await user.call('change a schedule', change(user), ['NOT_FOUND'])
      await user.sleep(prng.scale(1, 1000))
      return ok
    },
  }
}
