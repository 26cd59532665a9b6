// The commands with which a cluster is founded, run and looked after.
import { type Command, Option } from 'commander'
import { DEFAULT_NODE_COUNT, DEFAULT_PORT } from '../../api/limits.js'
import { positive, repeated, text, wholeNumber } from '../options.js'
import { JSON_OUTPUT, lazyAction, withConnectOptions, addClientCommand } from './shared.js'

const MAX_LOCAL_NODES = 9
const DEFAULT_DIR = '.petrel'
/** Far enough below the largest safe integer that a cluster never gets there. */
const MAX_FENCE_FLOOR = 8e15

const nodeCount = wholeNumber(1, MAX_LOCAL_NODES)
const port = wholeNumber(1, 65535)
const INSECURE = ['--insecure', 'serve clients beyond loopback without TLS or tokens'] as const
const ALIAS = ['--alias <host>', 'another name for the certificate; may be repeated', repeated(text)] as const
const NODES_HELP = '\nWrite each node as NAME=HOST or NAME=HOST:PORT. Its peers use the port 100 above.'

export function addOperatorCommands(program: Command): void {
  addNodeCommands(program)
  addBootstrapCommands(program)
  addMembers(program.command('member').description('change the members while the cluster serves'))
  addTokens(program.command('token').description('create and revoke tokens'))

  addClientCommand(program, 'limits [name=value...]', 'show the limits, or set some; "default" resets one').action(
    lazyAction(async () => (await import('../commands/settings.js')).limits),
  )
  addClientCommand(program, 'upgrade', 'turn on the newest version that every member runs').action(
    lazyAction(async () => (await import('../commands/settings.js')).upgrade),
  )
}

function addNodeCommands(program: Command): void {
  program
    .command('up')
    .description('run a local cluster in the foreground, or resume one')
    .option('--nodes <count>', `how many nodes a new cluster has (default: ${DEFAULT_NODE_COUNT})`, nodeCount)
    .option('--dir <folder>', 'where the cluster keeps its data', DEFAULT_DIR)
    .option(
      '--port <port>',
      `the first client port; peers use 100 above (default: ${DEFAULT_PORT}, or as before)`,
      port,
    )
    .option('--no-watchdog', 'leave dead nodes dead')
    .action(lazyAction(async () => (await import('../commands/up.js')).up))

  program
    .command('serve')
    .description('run one node')
    .requiredOption('--config <file>', "the node's node.yaml")
    .option(...INSECURE)
    .action(lazyAction(async () => (await import('../commands/serve.js')).serve))

  withConnectOptions(program.command('watchdog [command...]'))
    .usage('[options] [-- <command> [args...]]')
    .description(
      'run nodes, restart those that die or hang, and replace damaged ones; or start a cold standby or a worker',
    )
    .option('--config <file>', "one node's node.yaml")
    .option('--dir <folder>', 'a folder with a subfolder for each node')
    .option('--group <name>', 'run the command while this group needs another instance')
    .option('--tasks <names>', 'run the command while any of these tasks, comma-separated, needs a worker')
    .addOption(
      new Option('--site <site>', "the command's site (default: the one that the group declares cold)").choices([
        'main',
        'dr',
      ]),
    )
    .option('--log <file>', 'append its log there instead of to stdout')
    .option('--no-revive', 'nodes do not restart it when it dies, since an init system does')
    .option(...INSECURE)
    .addOption(new Option('--revived').hideHelp())
    .action(lazyAction(async () => (await import('../commands/watchdog.js')).watchdog))
}

function addBootstrapCommands(program: Command): void {
  const founding = (usage: string, description: string): Command =>
    program
      .command(usage)
      .description(description)
      .requiredOption('--dir <folder>', 'where to write a folder for each node')
      .option('--port <port>', `the client port of nodes that name none (default: ${DEFAULT_PORT})`, port)
      .option(...ALIAS)
      .option(...INSECURE)
      .option(...JSON_OUTPUT)
      .addHelpText('after', NODES_HELP)
  const inheriting = (usage: string, description: string): Command =>
    founding(usage, description)
      .option(
        '--nodes <count>',
        `without named nodes: how many on loopback (default: ${DEFAULT_NODE_COUNT})`,
        nodeCount,
      )
      .option('--fence-above <fence>', 'issue only higher fences than this', wholeNumber(1, MAX_FENCE_FLOOR))

  founding('init <nodes...>', 'write keys, certificates, tokens and configs for a cluster on real hosts').action(
    lazyAction(async () => (await import('../commands/bootstrap.js')).init),
  )

  program
    .command('cert <node>')
    .description('issue a new certificate for NAME=HOST, from the authority that "init" made')
    .requiredOption('--dir <folder>', 'the folder that "init" wrote')
    .option(...ALIAS)
    .option(...JSON_OUTPUT)
    .action(lazyAction(async () => (await import('../commands/cert.js')).cert))

  addClientCommand(program, 'backup <file>', 'save the state of a running cluster, and verify it')
    .option('--verify', 'only verify a backup that is there')
    .action(lazyAction(async () => (await import('../commands/backup.js')).backup))

  inheriting('restore <file> [nodes...]', 'found a new cluster from a backup').action(
    lazyAction(async () => (await import('../commands/bootstrap.js')).restore),
  )

  inheriting('recover [nodes...]', 'found a new cluster from one stopped node, when the majority is lost for good')
    .requiredOption('--from <folder>', "the survivor's folder")
    .option('--before <entry>', 'leave out this log entry and all after it', positive)
    .action(lazyAction(async () => (await import('../commands/bootstrap.js')).recover))
}

function addMembers(member: Command): void {
  addClientCommand(member, 'list', 'list the members').action(
    lazyAction(async () => (await import('../commands/member.js')).list),
  )

  addClientCommand(member, 'add [node]', 'add a learner, and write its key and config; it votes once it has caught up')
    .option('--dir <folder>', 'where to write its folder', DEFAULT_DIR)
    .option(...ALIAS)
    .option(...INSECURE)
    .addHelpText('after', `${NODES_HELP}\nBeside nodes on loopback a name such as n4 is enough, and so is none.`)
    .action(lazyAction(async () => (await import('../commands/member.js')).add))

  addClientCommand(member, 'remove <name>', 'remove a member, unless the rest would have no majority').action(
    lazyAction(async () => (await import('../commands/member.js')).remove),
  )

  addClientCommand(member, 'transfer [name]', 'hand leadership to a voter').action(
    lazyAction(async () => (await import('../commands/member.js')).transfer),
  )
}

function addTokens(token: Command): void {
  addClientCommand(
    token,
    'create <name>',
    "print a new token's secret; without flags it may use any name, but is no admin",
  )
    .addOption(new Option('--admin', 'it may do everything').conflicts(['readOnly', 'prefix', 'role']))
    .addOption(new Option('--read-only', 'it may only read').conflicts('role'))
    .option('--prefix <text>', 'only names that begin so; may be repeated', repeated(text))
    .option('--role <role>', 'enrol only in this role; may be repeated', repeated(text))
    .action(lazyAction(async () => (await import('../commands/token.js')).create))

  addClientCommand(token, 'list', 'list the tokens').action(
    lazyAction(async () => (await import('../commands/token.js')).list),
  )

  addClientCommand(token, 'revoke <name>', 'revoke every token with this name, or the one with this id').action(
    lazyAction(async () => (await import('../commands/token.js')).revoke),
  )
}
