// The commands and their flags. Each command's code is loaded only when it runs.
import { createRequire } from 'node:module'
import { Command, Option } from 'commander'
import { LIMITS } from '../api/limits.js'
import type { CheckFlags } from './commands/check.js'
import { addMessagingCommands } from './declarations/messaging.js'
import { addOperatorCommands } from './declarations/operator.js'
import { JSON_OUTPUT, lazyAction, withConnectOptions, addClientCommand } from './declarations/shared.js'
import { addWorkflowCommands } from './declarations/workflows.js'
import type { ExecFlags } from './exec/exec.js'
import { once, positive, repeated, text, wholeNumber } from './options.js'
import { printError } from './output.js'

const { version } = createRequire(import.meta.url)('petrel/package.json') as { version: string }

export const program = withConnectOptions(new Command('petrel'))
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
  .option(...JSON_OUTPUT)
  .enablePositionalOptions()
  // These flags are taken before the verb as well as after it.
  .hook('preAction', (root, command) => {
    for (const [flag, value] of Object.entries(root.opts())) command.setOptionValue(flag, command.opts()[flag] ?? value)
  })

addOperatorCommands(program)

program
  .command('check <file>')
  .description('look for deadlock and other faults in a protocol, a workflow or a PNML net')
  .option(...JSON_OUTPUT)
  .option('--max-states <count>', 'stop after this many states', wholeNumber(1, 100_000_000), 5_000_000)
  .option('--param <name=value>', 'set a param; may be repeated', repeated(String))
  .addHelpText('after', '\nExit status: 0 clean, 1 a finding, 2 unusable input, 3 stopped early with no finding.')
  // Status 1 would pass a mistyped option off as a finding.
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  .action(async (file: string, flags: CheckFlags) => {
    process.exitCode = await (await import('./commands/check.js')).check(file, flags)
  })

program
  .command('draw <file>')
  .description('draw the net of a protocol, a workflow or a PNML file as SVG')
  .option('--out <file>', 'write the picture there instead of to stdout')
  .option('--param <name=value>', 'set a param; may be repeated', repeated(String))
  .action(lazyAction(async () => (await import('./commands/draw.js')).draw))

addClientCommand(program, 'status', 'show the leader and each node').action(
  lazyAction(async () => (await import('./commands/status.js')).status),
)

const session = program.command('session').description('create, inspect and change sessions')

addClientCommand(session, 'create <name> <file>', 'start a session of the protocol in a YAML or JSON file')
  .option('--param <name=value>', 'set a param of the protocol; may be repeated', repeated(String))
  .option('--force', 'create it even if the bounded check has a finding')
  .action(lazyAction(async () => (await import('./commands/session/create.js')).create))

addClientCommand(session, 'list', 'list the sessions').action(
  lazyAction(async () => (await import('./commands/session/view.js')).list),
)

addClientCommand(session, 'show <name>', 'show the params, marking, participants, holders and waiters')
  .option('--limit <count>', 'at most this many of each list (default: 100, or with --json all)', once(positive))
  .action(lazyAction(async () => (await import('./commands/session/view.js')).show))

addClientCommand(session, 'watch <name>', 'print a line for each event, until the session closes').action(
  lazyAction(async () => (await import('./commands/session/watch.js')).watch),
)

addClientCommand(session, 'set <name> [param=value...]', "change params of a running session, or a recipe's")
  .option('--reset <param>', 'give a param its first value back; may be repeated', repeated(text))
  .action(lazyAction(async () => (await import('./commands/session/change.js')).set))

addClientCommand(session, 'close <name>', 'end its waits and enrolments, revoke its grants, and remove it').action(
  lazyAction(async () => (await import('./commands/session/change.js')).close),
)

addClientCommand(session, 'release <name>', 'revoke a running grant, or settle a parked one')
  .requiredOption('--fence <fence>', "the grant's fence", once(positive))
  .addOption(new Option('--as <outcome>', 'how the action ends').choices(['finish', 'rollback']).makeOptionMandatory())
  .action(lazyAction(async () => (await import('./commands/session/change.js')).release))

addMessagingCommands(program)
addWorkflowCommands(program)

addClientCommand(program, 'why [label]', 'follow what blocks each waiter, or those with a label, and name cycles')
  .option('--session <name>', 'start only from the waiters in this session', once(text))
  .action(lazyAction(async () => (await import('./commands/why/why.js')).why))

withConnectOptions(program.command('exec <command> [args...]'))
  .usage('[options] -- <command> [args...]')
  .description('run a command while holding locks, permits and actions; exits 124 on a timeout and 125 on a loss')
  .option('--lock <name>', 'a lock to hold; may be repeated', repeated(text))
  .option('--read <name>', 'a readers-writer lock (rwLock) to hold as a reader; may be repeated', repeated(text))
  .option('--write <name>', 'a readers-writer lock (rwLock) to hold as the writer; may be repeated', repeated(text))
  .option('--semaphore <name:permits>', 'a semaphore, and how many permits it has; may be repeated', repeated(text))
  .option(
    '--count <count>',
    'how many permits to take, once for each --semaphore (default: 1)',
    repeated(wholeNumber(1, LIMITS.initialTokens)),
  )
  .option('--action <session:action>', 'an action to run; may be repeated', repeated(text))
  .option('--role <role>', 'the role to enrol in, where a session has roles', once(text))
  .option('--adopt <fence>', 'take over a parked grant: all of it, or the actions named', once(positive))
  .option('--timeout <duration>', 'how long to wait for the grant, such as 30s (default: no limit)')
  .option('--ttl <duration>', 'how long the grant outlives this process (default: 10s)')
  .option('--label <text>', 'shown to whoever waits, and found by "why"', once(text))
  .passThroughOptions()
  .action(
    async (command: string, args: string[], flags: ExecFlags) =>
      void (process.exitCode = await (await import('./exec/exec.js')).exec(command, args, flags)),
  )
