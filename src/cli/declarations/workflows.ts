// The commands for workflows, their runs, and what waits for a person.
import { type Command, Option } from 'commander'
import { RUN_STATUSES } from '../../api/runs.js'
import { once, positive, text } from '../options.js'
import { lazyAction, addClientCommand } from './shared.js'

const withLimitOption = (command: Command): Command =>
  command.option('--limit <count>', 'at most this many (default: 1000)', once(positive))
const withByOption = (command: Command): Command =>
  command.option(
    '--by <name>',
    'the person, as the history is to name them (default: the user who runs this)',
    once(text),
  )

export function addWorkflowCommands(program: Command): void {
  addWorkflow(program.command('workflow').description('deploy and inspect workflows'))
  addRun(program.command('run').description('start, inspect, cancel and remove runs of workflows'))
  addWorklist(program.command('worklist').description("list, claim and complete people's tasks"))
  addIncident(
    program
      .command('incident')
      .description('resolve tasks that have failed for good, or whose condition could not be evaluated'),
  )
}

function addWorkflow(workflow: Command): void {
  const verbs = () => import('../commands/workflow.js')
  addClientCommand(workflow, 'deploy <file>', 'deploy a YAML or JSON file; live runs stay on their version').action(
    lazyAction(async () => (await verbs()).deploy),
  )
  addClientCommand(workflow, 'list', 'list the workflows').action(lazyAction(async () => (await verbs()).list))
  addClientCommand(workflow, 'show <name> [version]', 'print a definition').action(
    lazyAction(async () => (await verbs()).show),
  )
  addClientCommand(workflow, 'retire <name>', 'start no more runs of it; it goes with its last run').action(
    lazyAction(async () => (await verbs()).retire),
  )
  addClientCommand(workflow, 'backlog', 'show the tasks that wait for workers').action(
    lazyAction(async () => (await verbs()).backlog),
  )
}

function addRun(run: Command): void {
  const verbs = () => import('../commands/run.js')
  addClientCommand(run, 'start <workflow>', 'start a run')
    .option('--id <id>', 'the same id and input start it once (default: a new one)', once(text))
    .option('--input <json>', 'its input, or @FILE for a file of JSON', once(text))
    .option('--wait', 'wait for its result, and exit with 1 unless it is done')
    .action(lazyAction(async () => (await verbs()).start))
  withLimitOption(addClientCommand(run, 'list', 'list runs, newest first'))
    .option('--workflow <name>', 'only those of this workflow', once(text))
    .addOption(new Option('--status <status>', 'only those with this status').choices(RUN_STATUSES))
    .action(lazyAction(async () => (await verbs()).list))
  addClientCommand(run, 'show <id>', 'show its tasks, data and history').action(
    lazyAction(async () => (await verbs()).show),
  )
  addClientCommand(run, 'wait <id>', 'wait for its result, and exit with 1 unless it is done')
    .option('--timeout <duration>', 'how long to wait (default: no limit)')
    .action(lazyAction(async () => (await verbs()).wait))
  withByOption(addClientCommand(run, 'cancel <ids...>', 'end runs, and tell their running tasks to stop'))
    .option('--cause <text>', 'why, for their histories', once(text))
    .action(lazyAction(async () => (await verbs()).cancel))
  addClientCommand(run, 'remove [ids...]', 'remove ended runs before their retention has passed')
    .option('--all', 'every ended run, or with the flags below every one that matches')
    .option('--workflow <name>', 'only those of this workflow', once(text))
    .addOption(
      new Option('--status <status>', 'only those with this status').choices(
        RUN_STATUSES.filter((status) => status !== 'running'),
      ),
    )
    .option(
      '--older-than <duration>',
      'only those that ended at least this long ago, with a unit, as in 7d',
      once(text),
    )
    .action(lazyAction(async () => (await verbs()).remove))
}

function addWorklist(worklist: Command): void {
  const verbs = () => import('../commands/worklist.js')
  withLimitOption(addClientCommand(worklist, 'list <role>', "list a role's items")).action(
    lazyAction(async () => (await verbs()).list),
  )
  withLimitOption(addClientCommand(worklist, 'watch <role>', 'list them again after each change')).action(
    lazyAction(async () => (await verbs()).watch),
  )
  withByOption(addClientCommand(worklist, 'claim <run> <task>', 'claim an item, or renew the claim')).action(
    lazyAction(async () => (await verbs()).claim),
  )
  withByOption(addClientCommand(worklist, 'unclaim <run> <task>', 'give a claim back')).action(
    lazyAction(async () => (await verbs()).unclaim),
  )
  withByOption(
    addClientCommand(worklist, 'complete <run> <task> [form]', 'complete a claimed item; the form is JSON, or @FILE'),
  )
    .option('--data <json>', 'a new value for each data object that it writes', once(text))
    .action(lazyAction(async () => (await verbs()).complete))
}

function addIncident(incident: Command): void {
  const verbs = () => import('../commands/incident.js')
  const resolving = (verb: string, description: string): Command =>
    withByOption(addClientCommand(incident, verb, description)).argument('<id>', "the incident's id", positive)
  withLimitOption(addClientCommand(incident, 'list', 'list the open incidents')).action(
    lazyAction(async () => (await verbs()).list),
  )
  resolving('retry', 'run its task, with all its attempts').action(lazyAction(async () => (await verbs()).retry))
  resolving('complete', "supply its task's output by hand")
    .argument('[output]', 'JSON, or @FILE')
    .action(lazyAction(async () => (await verbs()).complete))
  resolving('skip', 'skip a task whose condition could not be evaluated').action(
    lazyAction(async () => (await verbs()).skip),
  )
  resolving('fail', 'end its run as failed').action(lazyAction(async () => (await verbs()).fail))
}
