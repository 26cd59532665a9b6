// The commands for workflows, their runs, and what waits for a person.
import { type Command, Option } from 'commander'
import { RUN_STATUSES } from '../wire/runs.js'
import { once, positive, text } from './options.js'
import { lazily, reporting } from './verbs.js'

const limited = (command: Command): Command =>
  command.option('--limit <count>', 'at most this many (default: 1000)', once(positive))
const signed = (command: Command): Command =>
  command.option(
    '--by <name>',
    'the person, as the history is to name them (default: the user who runs this)',
    once(text),
  )

export function addWorkflowVerbs(program: Command): void {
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
  const verbs = () => import('./workflow.js')
  reporting(workflow, 'deploy <file>', 'deploy a YAML or JSON file; live runs stay on their version').action(
    lazily(async () => (await verbs()).deploy),
  )
  reporting(workflow, 'list', 'list the workflows').action(lazily(async () => (await verbs()).list))
  reporting(workflow, 'show <name> [version]', 'print a definition').action(lazily(async () => (await verbs()).show))
  reporting(workflow, 'retire <name>', 'start no more runs of it; it goes with its last run').action(
    lazily(async () => (await verbs()).retire),
  )
  reporting(workflow, 'backlog', 'show the tasks that wait for workers').action(
    lazily(async () => (await verbs()).backlog),
  )
}

function addRun(run: Command): void {
  const verbs = () => import('./run.js')
  reporting(run, 'start <workflow>', 'start a run')
    .option('--id <id>', 'the same id and input start it once (default: a new one)', once(text))
    .option('--input <json>', 'its input, or @FILE for a file of JSON', once(text))
    .option('--wait', 'wait for its result, and exit with 1 unless it is done')
    .action(lazily(async () => (await verbs()).start))
  limited(reporting(run, 'list', 'list runs, newest first'))
    .option('--workflow <name>', 'only those of this workflow', once(text))
    .addOption(new Option('--status <status>', 'only those with this status').choices(RUN_STATUSES))
    .action(lazily(async () => (await verbs()).list))
  reporting(run, 'show <id>', 'show its tasks, data and history').action(lazily(async () => (await verbs()).show))
  reporting(run, 'wait <id>', 'wait for its result, and exit with 1 unless it is done')
    .option('--timeout <duration>', 'how long to wait (default: no limit)')
    .action(lazily(async () => (await verbs()).wait))
  signed(reporting(run, 'cancel <ids...>', 'end runs, and tell their running tasks to stop'))
    .option('--cause <text>', 'why, for their histories', once(text))
    .action(lazily(async () => (await verbs()).cancel))
  reporting(run, 'remove [ids...]', 'remove ended runs before their retention has passed')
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
    .action(lazily(async () => (await verbs()).remove))
}

function addWorklist(worklist: Command): void {
  const verbs = () => import('./worklist.js')
  limited(reporting(worklist, 'list <role>', "list a role's items")).action(lazily(async () => (await verbs()).list))
  limited(reporting(worklist, 'watch <role>', 'list them again after each change')).action(
    lazily(async () => (await verbs()).watch),
  )
  signed(reporting(worklist, 'claim <run> <task>', 'claim an item, or renew the claim')).action(
    lazily(async () => (await verbs()).claim),
  )
  signed(reporting(worklist, 'unclaim <run> <task>', 'give a claim back')).action(
    lazily(async () => (await verbs()).unclaim),
  )
  signed(reporting(worklist, 'complete <run> <task> [form]', 'complete a claimed item; the form is JSON, or @FILE'))
    .option('--data <json>', 'a new value for each data object that it writes', once(text))
    .action(lazily(async () => (await verbs()).complete))
}

function addIncident(incident: Command): void {
  const verbs = () => import('./incident.js')
  const resolving = (verb: string, description: string): Command =>
    signed(reporting(incident, verb, description)).argument('<id>', "the incident's id", positive)
  limited(reporting(incident, 'list', 'list the open incidents')).action(lazily(async () => (await verbs()).list))
  resolving('retry', 'run its task, with all its attempts').action(lazily(async () => (await verbs()).retry))
  resolving('complete', "supply its task's output by hand")
    .argument('[output]', 'JSON, or @FILE')
    .action(lazily(async () => (await verbs()).complete))
  resolving('skip', 'skip a task whose condition could not be evaluated').action(
    lazily(async () => (await verbs()).skip),
  )
  resolving('fail', 'end its run as failed').action(lazily(async () => (await verbs()).fail))
}
