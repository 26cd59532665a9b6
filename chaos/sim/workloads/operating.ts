// Pauses, resumes and migrates the runs of another workload, whose own checks must hold through all of it.
import type { WorkflowFile } from '../../../src/client/index.js'
import type { Machine } from '../../../src/machine/machine.js'
import { waitsToBegin } from '../../../src/machine/workflows/operating/pauses.js'
import type { Run } from '../../../src/machine/workflows/run.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'

const attemptsOf = ({ tasks }: Run): number => tasks.reduce((sum, task) => sum + (task?.attempts ?? 0), 0)

export class RunOperator {
  /** For each paused run, the event of its pause, and the number of attempts that had begun by then. */
  private readonly pauses = new WeakMap<Run, { order: number | undefined; attempts: number }>()

  constructor(
    private readonly reference: Machine,
    private readonly workflow: string,
  ) {}

  /** Does one round of an operator's work. It also resumes the runs that a crashed client has paused. */
  async operate(user: SimUser): Promise<void> {
    const { client, prng } = user
    const { settings, workflows } = this.reference
    if (settings.version < 2) return
    const runs = workflows.views.allRuns().filter((run) => run.row.workflow === this.workflow && run.isGoingForward)
    if (runs.length === 0) return
    const { row, isPaused, version } = prng.pick(runs)
    if (!prng.chance(isPaused ? 0.6 : 0.2)) return
    const call = <T>(what: string, pending: Promise<T>) =>
      user.call(`${what} ${row.id}`, pending, ['NOT_FOUND', 'CLOSED', 'INVALID'])
    const found = await call('get', client.getRun(row.id))
    if (!found.ok) return
    if (prng.chance(0.4)) {
      // Listing the tasks in the opposite order changes their indexes, which the ids of running attempts contain.
      const { definition } = version.plan
      const tasks = Object.fromEntries(Object.entries(definition.tasks).reverse())
      await call('reorder for', client.deployWorkflow({ ...definition, tasks } satisfies WorkflowFile))
      await call('migrate', found.value.migrate())
    } else if (isPaused) await call('resume', found.value.resume())
    else await call('pause', found.value.pause())
  }

  checkRun(run: Run): void {
    if (!run.isPaused) return
    const what = (): string => run.row.id
    check(!run.jobs.some(waitsToBegin), 'a paused run waits for no worker and no grant', what)
    const order = run.row.history.findLast(({ type }) => type === 'paused')?.order
    const known = this.pauses.get(run)
    if (known && known.order === order) check(attemptsOf(run) <= known.attempts, 'a paused run begins no attempt', what)
    else this.pauses.set(run, { order, attempts: attemptsOf(run) })
  }
}
