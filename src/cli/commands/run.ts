// `petrel run` starts, inspects, cancels and removes the runs of workflows.
import { type Command, Option } from 'commander'
import { PetrelError } from '../../api/errors.js'
import { RUN_FILTERS, RUN_STATUSES } from '../../api/runs.js'
import { checkAge } from '../../client/arguments.js'
import type { ListRunsOptions, RemoveRunsOptions, Run, RunView } from '../../client/index.js'
import { valueFrom } from '../bodies.js'
import { withClient } from '../cluster-access.js'
import { addVerb, BY_OPTION, type ByFlags, type ClientFlags, LIMIT_OPTION, once, personOf, text } from '../options.js'
import { describeUndoing } from '../run-undoing.js'
import { describeWaits } from '../run-waits.js'
import { printError, counted, dateOf, report, shellWord, shortened, table, tableOr } from '../output.js'
import { traceparentFromEnvironment } from '../traceparent.js'
import { defineRunMigration } from './migrate.js'
import { defineRunItems, describeDelegation, taskLabelOf } from './run-items.js'

const brief = (value: unknown): string | null => (value === undefined ? null : shortened(JSON.stringify(value)))

export function defineRun(run: Command): void {
  const workflowOption = ['--workflow <name>', 'only runs of this workflow', once(text)] as const
  const statusOption = (choices: readonly string[]): Option =>
    new Option('--status <status>', 'only runs with this status').choices(choices)
  addVerb(run, 'start <workflow>', 'start a run')
    .option(
      '--id <id>',
      "the run's id; repeating an id with the same input starts nothing new (default: a new id)",
      once(text),
    )
    .option('--input <json>', "the run's input as JSON, or @FILE for a file of JSON", once(text))
    .option('--wait', 'wait for the result, and exit with 1 unless the run ends as done')
    .action(start)
  addVerb(run, 'list', 'list runs, newest first')
    .option(...LIMIT_OPTION)
    .option(...workflowOption)
    .addOption(statusOption(RUN_FILTERS))
    .action(list)
  addVerb(run, 'show <id>', "show a run's tasks, data and history").action(show)
  defineRunItems(run)
  addVerb(run, 'wait <id>', 'wait for the result, and exit with 1 unless the run ends as done')
    .option('--timeout <duration>', 'how long to wait (default: no limit)')
    .action(wait)
  addVerb(run, 'signal <run> <name> [body]', 'send a signal to a run, with JSON or @FILE as its body')
    .option('--id <id>', "the signal's id; sending the same name and id again has no effect", once(text))
    .action(signal)
  addVerb(run, 'cancel <ids...>', 'stop runs, and undo their finished tasks that have an undo task')
    .option(...BY_OPTION)
    .option('--cause <text>', "the reason to record in each run's history", once(text))
    .action(cancel)
  addVerb(run, 'restart <ids...>', 'start failed runs again from where they failed')
    .option(...BY_OPTION)
    .action(restart)
  addVerb(run, 'pause <ids...>', 'let no new attempt of these runs begin')
    .option(...BY_OPTION)
    .option('--cause <text>', "the reason to record in each run's history", once(text))
    .action(pause)
  addVerb(run, 'resume <ids...>', 'let paused runs go on')
    .option(...BY_OPTION)
    .action(resume)
  defineRunMigration(run)
  addVerb(run, 'remove [ids...]', 'remove ended runs before their retention has passed')
    .option('--all', 'remove every ended run that matches the flags below, if any')
    .option(...workflowOption)
    .addOption(statusOption(RUN_STATUSES.filter((status) => status !== 'running')))
    .option('--older-than <duration>', 'only runs that ended at least this long ago; give a unit, as in 7d', once(text))
    .action(remove)
}

async function start(workflow: string, flags: ClientFlags & { id?: string; input?: string; wait?: boolean }) {
  const input = await valueFrom(flags.input, '--input')
  await withClient(flags, async (client) => {
    const run = await client.startRun(workflow, { id: flags.id, input, traceparent: traceparentFromEnvironment() })
    // The status is read back because the id may belong to an earlier run, which `startRun` leaves as it is.
    const { status } = await run.describe()
    const { id, created } = run
    if (!flags.wait || !flags.json) report({ id, status, created }, flags.json, () => [`run ${id} is ${status}`])
    if (flags.wait) await reportResult(run, flags)
  })
}

async function signal(runId: string, name: string, json: string | undefined, flags: ClientFlags & { id?: string }) {
  const body = await valueFrom(json, "the signal's body")
  const sent = await withClient(flags, (client) => client.signalRun(runId, name, body, { id: flags.id }))
  report(sent, flags.json, ({ duplicate }) => [
    duplicate ? `run ${runId} has had this signal before, so nothing has changed` : `sent ${name} to run ${runId}`,
  ])
}

async function wait(id: string, flags: ClientFlags & { timeout?: string }): Promise<void> {
  await withClient(flags, async (client) => reportResult(await client.getRun(id), flags))
}

async function reportResult(run: Run, { json, timeout }: ClientFlags & { timeout?: string }): Promise<void> {
  const result = await run.result({ timeout })
  report({ id: run.id, ...result }, json, ({ id, status, cause, output, notUndone }) => [
    `run ${id}: ${status}${cause === null ? '' : ` (${cause})`}`,
    ...(notUndone ? [`not undone: ${notUndone.join(', ')}`] : []),
    ...Object.entries(output).map(([task, value]) => `  ${task}: ${JSON.stringify(value)}`),
  ])
  if (result.status !== 'done') process.exitCode = 1
}

async function list(flags: ClientFlags & ListRunsOptions): Promise<void> {
  const { workflow, status, limit } = flags
  report(await withClient(flags, (client) => client.listRuns({ workflow, status, limit })), flags.json, (runs) =>
    tableOr(
      'there are no such runs',
      ['RUN', 'WORKFLOW', 'VERSION', 'STATUS', 'STARTED', 'INCIDENTS'],
      runs.map((run) => [
        run.id,
        run.workflow,
        run.version,
        run.phase ?? run.status,
        dateOf(run.startedAt),
        run.incidents,
      ]),
    ),
  )
}

async function show(id: string, flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.getRun(id)), flags.json, describe)
}

function describe(view: RunView): string[] {
  const { id, workflow, version, status, phase, cause, input, output, tasks, data, history } = view
  const outputs = new Map(Object.entries(output))
  const objects = Object.entries(data).map(([name, object]) => [name, object.version, brief(object.value)])
  return [
    `run ${id} of ${workflow}, version ${version}: ${phase ?? status}${cause === null ? '' : ` (${cause})`}`,
    `input: ${brief(input)}`,
    ...(view.parent ? [`started by the task ${view.parent.task} of run ${view.parent.runId}`] : []),
    ...describeUndoing(view),
    '',
    ...table(
      ['TASK', 'STATE', 'ATTEMPTS', 'BY', 'OUTPUT'],
      Object.entries(tasks).map(([name, task]) => [name, task.state, task.attempts, task.by, brief(outputs.get(name))]),
    ),
    ...Object.entries(tasks).flatMap(([name, { state }]) =>
      state === 'blocked'
        ? `${name} waits for another task's data, or else see: petrel why ${shellWord(`${id}/${name}`)}`
        : [],
    ),
    ...describeWaits(view),
    ...describeDelegation(view),
    ...(objects.length > 0 ? ['', ...table(['DATA', 'VERSION', 'VALUE'], objects)] : []),
    '',
    ...table(
      ['AT', 'TASK', 'EVENT', 'ATTEMPT', 'BY', 'CAUSE'],
      history.map((one) => [
        dateOf(one.at),
        taskLabelOf(one),
        one.to === undefined ? one.type : `${one.type} to ${one.to}`,
        one.attempt,
        one.by ?? one.token,
        one.cause,
      ]),
    ),
  ]
}

interface Failure {
  id: string
  code: string
  message: string
}

/** Acts on each run in turn. A failure is printed and sets the exit code, and the remaining runs are still tried. */
async function forEachRun(ids: string[], flags: ClientFlags, act: (run: Run) => Promise<unknown>) {
  const succeeded: string[] = []
  const failed: Failure[] = []
  await withClient(flags, async (client) => {
    for (const id of new Set(ids)) {
      try {
        await act(await client.getRun(id))
        succeeded.push(id)
      } catch (error) {
        if (!(error instanceof PetrelError)) throw error
        failed.push({ id, code: error.code, message: error.message })
        printError(`run ${id}: ${error.code}: ${error.message}`)
        process.exitCode = 1
      }
    }
  })
  return { succeeded, failed }
}

const describeFailed = (verb: string, failed: Failure[]): string[] =>
  failed.length > 0
    ? [`failed to ${verb} ${counted(failed.length, 'run')}: ${failed.map(({ id }) => id).join(', ')}`]
    : []

async function cancel(ids: string[], flags: ByFlags & { cause?: string }): Promise<void> {
  const undoing = new Set<string>()
  const cancelRun = async (run: Run): Promise<void> => {
    await run.cancel({ by: personOf(flags), cause: flags.cause })
    // The run may have been removed by now, and a failure to read it must not hide that it was cancelled.
    const view = await run.describe().catch(() => undefined)
    if (view?.phase === 'undoing') undoing.add(run.id)
  }
  const describeCancelled = (id: string) =>
    undoing.has(id)
      ? `run ${id} is cancelled, and ends once its tasks have stopped and are undone; see: petrel run wait ${shellWord(id)}`
      : `run ${id} is cancelled`
  const [only] = ids
  if (only !== undefined && ids.length === 1) {
    await withClient(flags, async (client) => cancelRun(await client.getRun(only)))
    return report({ cancelled: only }, flags.json, () => [describeCancelled(only)])
  }
  const { succeeded, failed } = await forEachRun(ids, flags, cancelRun)
  report({ cancelled: succeeded, failed }, flags.json, () => [
    ...succeeded.map(describeCancelled),
    ...describeFailed('cancel', failed),
  ])
}

async function restart(ids: string[], flags: ByFlags): Promise<void> {
  const { succeeded, failed } = await forEachRun(ids, flags, (run) => run.restart({ by: personOf(flags) }))
  report({ restarted: succeeded, failed }, flags.json, () => [
    ...succeeded.map((id) => `run ${id} is restarted`),
    ...describeFailed('restart', failed),
  ])
}

async function pause(ids: string[], flags: ByFlags & { cause?: string }): Promise<void> {
  const pauseRun = (run: Run) => run.pause({ by: personOf(flags), cause: flags.cause })
  const { succeeded, failed } = await forEachRun(ids, flags, pauseRun)
  report({ paused: succeeded, failed }, flags.json, () => [
    ...succeeded.map((id) => `run ${id} is paused`),
    ...describeFailed('pause', failed),
  ])
}

async function resume(ids: string[], flags: ByFlags): Promise<void> {
  const { succeeded, failed } = await forEachRun(ids, flags, (run) => run.resume({ by: personOf(flags) }))
  report({ resumed: succeeded, failed }, flags.json, () => [
    ...succeeded.map((id) => `run ${id} is running`),
    ...describeFailed('resume', failed),
  ])
}

async function remove(ids: string[], flags: ClientFlags & RemoveRunsOptions & { all?: boolean }): Promise<void> {
  const { all, workflow, status, olderThan } = flags
  const isFiltered = all === true || (workflow ?? status ?? olderThan) !== undefined
  if (isFiltered === ids.length > 0)
    throw new PetrelError(
      'INVALID',
      'give either the ids of runs, or any of --all, --workflow, --status and --older-than',
    )
  if (isFiltered) {
    if (olderThan !== undefined) checkAge(olderThan, '--older-than')
    const removed = await withClient(flags, (client) => client.removeRuns({ workflow, status, olderThan }))
    return report({ removed }, flags.json, () => [`removed ${removed} ${removed === 1 ? 'run' : 'runs'}`])
  }
  const { succeeded, failed } = await forEachRun(ids, flags, (run) => run.remove())
  const names = failed.length > 0 && succeeded.length > 0 ? `: ${succeeded.join(', ')}` : ''
  report({ removed: succeeded.length, failed }, flags.json, () => [
    `removed ${counted(succeeded.length, 'run')}${names}`,
    ...describeFailed('remove', failed),
  ])
}
