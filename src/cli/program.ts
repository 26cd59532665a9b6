// The list of commands. Each command's flags, subcommands and actions are together in its file under commands/.
// That file is loaded only when the command is named, so that no command pays for the dependencies of another.
import { createRequire } from 'node:module'
import { Command } from 'commander'
import { withClientOptions } from './options.js'
import { printError } from './output.js'

interface CommandEntry {
  usage: string
  description: string
  /** Loads the function that adds the command's flags, and its action or its subcommands. */
  load: () => Promise<(command: Command) => void>
}

/** `petrel --help` lists the commands in this order. */
const COMMANDS: CommandEntry[] = [
  {
    usage: 'up',
    description: 'run a local cluster in the foreground, or resume one',
    load: async () => (await import('./commands/up.js')).defineUp,
  },
  {
    usage: 'serve',
    description: 'run one node',
    load: async () => (await import('./commands/serve.js')).defineServe,
  },
  {
    usage: 'watchdog [command...]',
    description:
      'run nodes, restart those that die or hang, and replace damaged ones; or start a cold standby or a worker',
    load: async () => (await import('./commands/watchdog.js')).defineWatchdog,
  },
  {
    usage: 'init <nodes...>',
    description: 'write keys, certificates, tokens and configs for a cluster on real hosts',
    load: async () => (await import('./commands/bootstrap.js')).defineInit,
  },
  {
    usage: 'cert <node>',
    description: 'issue a new certificate for NAME=HOST, from the authority that "init" made',
    load: async () => (await import('./commands/cert.js')).defineCert,
  },
  {
    usage: 'backup <file>',
    description: 'save the state of a running cluster, and verify it',
    load: async () => (await import('./commands/backup.js')).defineBackup,
  },
  {
    usage: 'restore <file> [nodes...]',
    description: 'create a new cluster from a backup',
    load: async () => (await import('./commands/bootstrap.js')).defineRestore,
  },
  {
    usage: 'recover [nodes...]',
    description: 'create a new cluster from one stopped node, when the majority is lost for good',
    load: async () => (await import('./commands/bootstrap.js')).defineRecover,
  },
  {
    usage: 'member',
    description: 'list and change the members of a running cluster',
    load: async () => (await import('./commands/member.js')).defineMember,
  },
  {
    usage: 'token',
    description: 'create and revoke tokens',
    load: async () => (await import('./commands/token.js')).defineToken,
  },
  {
    usage: 'limits [name=value...]',
    description: 'show or set the limits; the value "default" resets one',
    load: async () => (await import('./commands/settings.js')).defineLimits,
  },
  {
    usage: 'upgrade',
    description: 'turn on the newest version that every member runs',
    load: async () => (await import('./commands/settings.js')).defineUpgrade,
  },
  {
    usage: 'check <file>',
    description: 'look for deadlock and other faults in a protocol, a workflow or a PNML net',
    load: async () => (await import('./commands/check.js')).defineCheck,
  },
  {
    usage: 'draw <file>',
    description: 'draw the net of a protocol, a workflow or a PNML file as SVG',
    load: async () => (await import('./commands/draw.js')).defineDraw,
  },
  {
    usage: 'status',
    description: 'show the leader and each node',
    load: async () => (await import('./commands/status.js')).defineStatus,
  },
  {
    usage: 'session',
    description: 'create, inspect and change sessions',
    load: async () => (await import('./commands/session/session.js')).defineSession,
  },
  {
    usage: 'history [session]',
    description: 'show who held what and when, and what operators have done',
    load: async () => (await import('./commands/history.js')).defineHistory,
  },
  {
    usage: 'rate',
    description: 'pause or resume a rate',
    load: async () => (await import('./commands/rate.js')).defineRate,
  },
  {
    usage: 'election',
    description: 'show or follow the leader of an election',
    load: async () => (await import('./commands/election.js')).defineElection,
  },
  {
    usage: 'quota',
    description: 'set the numbers of semaphores and rates, and bound queues, by a pattern of names',
    load: async () => (await import('./commands/quota.js')).defineQuota,
  },
  {
    usage: 'channel',
    description: "inspect, change and use a session's channels",
    load: async () => (await import('./commands/channel.js')).defineChannel,
  },
  {
    usage: 'group',
    description: 'create and manage resiliency groups',
    load: async () => (await import('./commands/group.js')).defineGroup,
  },
  {
    usage: 'workflow',
    description: 'deploy and inspect workflows',
    load: async () => (await import('./commands/workflow.js')).defineWorkflow,
  },
  {
    usage: 'run',
    description: 'start, inspect, cancel and remove runs of workflows',
    load: async () => (await import('./commands/run.js')).defineRun,
  },
  {
    usage: 'schedule',
    description: 'start runs of workflows at set times',
    load: async () => (await import('./commands/schedule.js')).defineSchedule,
  },
  {
    usage: 'worklist',
    description: "list, claim and complete people's tasks",
    load: async () => (await import('./commands/worklist.js')).defineWorklist,
  },
  {
    usage: 'incident',
    description: 'resolve tasks that have failed for good, or whose condition could not be evaluated',
    load: async () => (await import('./commands/incident.js')).defineIncident,
  },
  {
    usage: 'top [search]',
    description: 'list the locks, semaphores, rates and other sessions in use, with the most stuck first',
    load: async () => (await import('./commands/top.js')).defineTop,
  },
  {
    usage: 'why [label]',
    description: 'explain what blocks each waiter, or the waiters with a label, and find wait cycles',
    load: async () => (await import('./commands/why/why.js')).defineWhy,
  },
  {
    usage: 'exec <command> [args...]',
    description:
      'run a command while holding locks, permits and actions; exits 124 on a timeout and 125 if the grant is lost',
    load: async () => (await import('./commands/exec/exec.js')).defineExec,
  },
]

const { version } = createRequire(import.meta.url)('../../../package.json') as { version: string }

export const program = withClientOptions(new Command('petrel'))
  .description('A fault-tolerant coordination service')
  .version(version)
  .configureOutput({
    outputError: (message) =>
      printError(
        message
          .replace(/^error: /, '')
          .trim()
          .replace('\n(Did', ' (Did'),
      ),
  })
  .enablePositionalOptions()
  .hook('preSubcommand', (_root, command) => loadCommand(command))
  // The flags of the program itself, such as --endpoints, may stand before the command's name as well as after it.
  .hook('preAction', (root, command) => {
    for (const [flag, value] of Object.entries(root.opts())) command.setOptionValue(flag, command.opts()[flag] ?? value)
  })

const unloaded = new Map(
  COMMANDS.map(({ usage, description, load }) => [program.command(usage).description(description), load]),
)

// Commander's own `help` command runs no hooks, so it would describe a command whose flags have not been loaded.
program
  .command('help [command]')
  .description('display help for command')
  .allowExcessArguments()
  .action(async (name: string | undefined) => {
    const command = program.commands.find((one) => one.name() === name)
    if (!command) return program.help({ error: name !== undefined })
    await loadCommand(command)
    command.help()
  })

/** Gives one of the program's commands its flags, subcommands and actions, unless it has them already. */
export async function loadCommand(command: Command): Promise<void> {
  const load = unloaded.get(command)
  unloaded.delete(command)
  const define = await load?.()
  define?.(command)
}
