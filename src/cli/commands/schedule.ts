// `petrel schedule` creates, inspects, pauses, triggers and deletes schedules.
import { type Command, Option } from 'commander'
import { PetrelError } from '../../api/errors.js'
import { OVERLAP_POLICIES, SCHEDULE_LIMITS } from '../../api/schedules.js'
import { describePeriod, lacksUnit } from '../../base/duration.js'
import type { ListSchedulesOptions, ScheduleOptions, ScheduleSummary, ScheduleView } from '../../client/index.js'
import { valueFrom } from '../bodies.js'
import { withClient } from '../cluster-access.js'
import { addVerb, type ClientFlags, LIMIT_OPTION, once, text, wholeNumber } from '../options.js'
import { dateOf, report, shortened, tableOr } from '../output.js'

type CreateFlags = ClientFlags & Omit<ScheduleOptions, 'name' | 'workflow' | 'input'> & { input?: string }

export function defineSchedule(schedule: Command): void {
  addVerb(schedule, 'create <name> <workflow>', 'create a schedule, or replace its settings')
    .option('--cron <line>', "when to start runs, such as '30 2 * * MON-FRI'", once(text))
    .option('--timezone <zone>', 'the zone in which --cron is read, such as Europe/Berlin (default: UTC)', once(text))
    .option('--every <duration>', 'the time between two runs, such as 15m, in place of --cron', once(text))
    .option('--input <json>', "each run's input as JSON, or @FILE for a file of JSON", once(text))
    .addOption(
      new Option('--overlap <policy>', 'what a tick does while the previous run is running').choices(OVERLAP_POLICIES),
    )
    .option(
      '--catch-up <count>',
      'how many of the latest ticks still start when they are over a minute late (default: 1)',
      once(wholeNumber(0, SCHEDULE_LIMITS.catchUp)),
    )
    .action(create)
  addVerb(schedule, 'list', 'list schedules by name')
    .option(...LIMIT_OPTION)
    .option('--after <name>', 'only schedules whose names come after this one', once(text))
    .option('--workflow <name>', 'only schedules of this workflow', once(text))
    .action(list)
  addVerb(schedule, 'show <name>', "show a schedule's settings, ticks and last error").action(show)
  addVerb(schedule, 'pause <name>', 'stop the ticks until the schedule is resumed').action(pause)
  addVerb(schedule, 'resume <name>', 'continue with the first tick from now on').action(resume)
  addVerb(schedule, 'trigger <name>', 'start a run now')
    .option('--id <id>', "the run's id; repeating an id starts nothing new (default: a new id)", once(text))
    .action(trigger)
  addVerb(schedule, 'delete <name>', 'remove a schedule; the runs that it has started continue').action(remove)
}

async function create(name: string, workflow: string, flags: CreateFlags): Promise<void> {
  const { cron, timezone, every, overlap, catchUp } = flags
  // A bare 3600 would mean 3.6 seconds, where an hour was probably meant.
  if (lacksUnit(every)) throw new PetrelError('INVALID', '--every needs a unit, as in 30s or 12h')
  const input = await valueFrom(flags.input, '--input')
  await withClient(flags, async (client) => {
    await client.createSchedule({ name, workflow, input, cron, timezone, every, overlap, catchUp })
    report(await client.getSchedule(name), flags.json, describe)
  })
}

async function list(flags: ClientFlags & ListSchedulesOptions): Promise<void> {
  const { workflow, after, limit } = flags
  report(await withClient(flags, (client) => client.listSchedules({ workflow, after, limit })), flags.json, (all) =>
    tableOr(
      'there are no such schedules',
      ['SCHEDULE', 'WORKFLOW', 'WHEN', 'STATE', 'NEXT TICK', 'LAST RUN', 'SKIPPED', 'MISSED'],
      all.map((one) => [
        ...[one.name, one.workflow, timingOf(one), one.state, one.nextTick === null ? null : dateOf(one.nextTick)],
        ...[one.lastRun?.status, one.skipped, missedOf(one)],
      ]),
    ),
  )
}

async function show(name: string, flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.getSchedule(name)), flags.json, describe)
}

async function pause(name: string, flags: ClientFlags): Promise<void> {
  await withClient(flags, (client) => client.pauseSchedule(name))
  report({ paused: name }, flags.json, () => [`the schedule ${name} is paused`])
}

async function resume(name: string, flags: ClientFlags): Promise<void> {
  await withClient(flags, (client) => client.resumeSchedule(name))
  report({ resumed: name }, flags.json, () => [`the schedule ${name} is resumed`])
}

async function trigger(name: string, flags: ClientFlags & { id?: string }): Promise<void> {
  const { id } = await withClient(flags, (client) => client.triggerSchedule(name, { id: flags.id }))
  report({ id }, flags.json, () => [`run ${id} is started`])
}

async function remove(name: string, flags: ClientFlags): Promise<void> {
  await withClient(flags, (client) => client.deleteSchedule(name))
  report({ deleted: name }, flags.json, () => [`the schedule ${name} is deleted`])
}

const timingOf = ({ cron, timezone, every }: ScheduleSummary): string =>
  every === null ? `${cron} (${timezone})` : `every ${describePeriod(every)}`

const missedOf = ({ missed, missedIsExact }: ScheduleSummary): string => `${missedIsExact ? '' : 'at least '}${missed}`

function describe(view: ScheduleView): string[] {
  const { nextTick, lastRun, lastSkipped, lastMissed, lastError } = view
  const lines = [
    `schedule ${view.name} of ${view.workflow}: ${view.state}`,
    `when: ${timingOf(view)}, overlap ${view.overlap}, catch-up ${view.catchUp}`,
    `input: ${shortened(JSON.stringify(view.input))}`,
    nextTick !== null && `next tick: ${dateOf(nextTick)}`,
    lastRun && `last run: ${lastRun.id} (${lastRun.status ?? 'removed'})`,
    `ticks: ${view.started} started, ${view.skipped} skipped, ${missedOf(view)} missed`,
    lastSkipped !== null && `last skipped: ${dateOf(lastSkipped)}`,
    lastMissed && `last missed: from ${dateOf(lastMissed.from)} until before ${dateOf(lastMissed.until)}`,
    lastError && `last error: ${lastError.message} (${lastError.code}, at ${dateOf(lastError.at)})`,
  ]
  return lines.filter((line) => typeof line === 'string')
}
