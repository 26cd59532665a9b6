import { SimCluster } from '#chaos/sim/cluster.js'
import { cutPower, restartAll } from './sim.js'

export const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000]
export const iso = (time) => new Date(time).toISOString().replace(/(:00)?\.000Z$/, '')

/** A run of this workflow ends and is removed at once, so that its id cannot be what keeps a tick from repeating. */
export const INSTANT = { workflow: 'instant', retention: 1, tasks: { a: { when: '"never" in input' } } }
/** A run of this workflow stays running until a worker takes its task, or it is cancelled. */
export const SLOW = { workflow: 'slow', tasks: { a: {} } }

/** A simulated cluster whose wall clocks show `start`. `ticks` gets the tick of every run that a schedule starts. */
export async function setUpSchedules(start, options) {
  /** `skews` has the amount by which each node's clock is ahead. */
  const clock = { offset: Date.parse(`${start}Z`), skews: {} }
  const now = () => clock.offset + cluster.now
  const cluster = new SimCluster({ wallClock: (node) => Math.floor(now() + (clock.skews[node] ?? 0)), ...options })
  const ticks = []
  let lastNumber = 0
  cluster.on('committed', () => {
    for (const { row } of cluster.reference.workflows.components.runs.byNumber.take(lastNumber, Infinity)) {
      lastNumber = row.number
      if (row.schedule?.tick) ticks.push(iso(row.schedule.tick))
    }
  })
  await cluster.elected()
  const client = await cluster.connect()
  const call = (promise) => cluster.await(promise)
  for (const workflow of [INSTANT, SLOW]) await call(client.deployWorkflow(workflow))
  const setClock = (time) => (clock.offset += Date.parse(`${time}Z`) - now())
  return {
    cluster,
    client,
    call,
    clock,
    ticks,
    now,
    view: (name = 's') => call(client.getSchedule(name)),
    async create(settings) {
      await call(client.createSchedule({ name: 's', workflow: 'instant', ...settings }))
      await cluster.run(500)
    },
    /** Sets all wall clocks, and gives the leader time to act. */
    async jumpTo(time) {
      setClock(time)
      await cluster.run(1500)
    },
    async outageUntil(time) {
      cutPower(cluster)
      setClock(time)
      restartAll(cluster)
      await cluster.elected()
      await cluster.run(1500)
    },
  }
}
