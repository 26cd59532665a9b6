#!/usr/bin/env node
import { createRequire } from 'node:module'
import { Command, InvalidArgumentError, Option } from 'commander'
import { messageOf } from '../base/assert.js'
import type { LocalClusterOptions } from '../server/local-cluster.js'
import { PetrelError } from '../wire/errors.js'
import { DEFAULT_NODE_COUNT, DEFAULT_PORT } from '../wire/limits.js'
import type { DrawFlags } from './draw.js'
import { exec, type ExecFlags } from './exec.js'
import { type ClientFlags, wholeNumber } from './options.js'
import { complain } from './output.js'
import type { CreateFlags, ReleaseFlags } from './session.js'
import { status } from './status.js'

const MAX_LOCAL_NODES = 9

const { version } = createRequire(import.meta.url)('petrel/package.json') as { version: string }
const ENDPOINTS = [
  '--endpoints <list>',
  'host:port of any nodes, comma-separated (default: PETREL_ENDPOINTS, or the ports of "up")',
] as const
const JSON_OUTPUT = ['--json', 'print JSON'] as const

const program = new Command('petrel')
  .description('A fault-tolerant coordination service')
  .version(version)
  .configureOutput({
    outputError: (text) =>
      complain(
        text
          .replace(/^error: /, '')
          .trim()
          .replace('\n(Did', ' (Did'),
      ),
  })
  .option(...ENDPOINTS)
  .option(...JSON_OUTPUT)
  .enablePositionalOptions()
  // Both flags are taken before the verb as well as after it.
  .hook('preAction', (root, command) => {
    for (const [flag, value] of Object.entries(root.opts())) command.setOptionValue(flag, command.opts()[flag] ?? value)
  })

function reporting(parent: Command, usage: string, description: string): Command {
  return parent
    .command(usage)
    .description(description)
    .option(...ENDPOINTS)
    .option(...JSON_OUTPUT)
}

function textOnce(value: string, earlier: string | undefined): string {
  if (earlier !== undefined) throw new InvalidArgumentError('It may be given only once.')
  // With NAME unset, `--lock $NAME -- job` would run the job under a lock named "--".
  if (value.startsWith('--')) throw new InvalidArgumentError('Its value is missing.')
  return value
}

// Verbs that need libp2p, LevelDB or the protocol compiler load them when they run, so that the others start quickly.

program
  .command('up')
  .description('run a local cluster in the foreground, or resume one')
  .option(
    '--nodes <count>',
    `how many nodes a new cluster has (default: ${DEFAULT_NODE_COUNT})`,
    wholeNumber(1, MAX_LOCAL_NODES),
  )
  .option('--dir <folder>', 'where the cluster keeps its data', '.petrel')
  .option(
    '--port <port>',
    `the first client port; peers use 100 above (default: ${DEFAULT_PORT}, or as before)`,
    wholeNumber(1, 65535),
  )
  .option('--no-watchdog', 'leave dead nodes dead')
  .action(async (flags: LocalClusterOptions) => (await import('./up.js')).up(flags))

program
  .command('serve')
  .description('run one node')
  .requiredOption('--config <file>', "the node's node.yaml")
  .action(async (flags: { config: string }) => (await import('./serve.js')).serve(flags))

program
  .command('draw <file>')
  .description('draw the net of a protocol or a PNML file as SVG')
  .option('--out <file>', 'write the picture there instead of to stdout')
  .option('--param <name=value>', 'set a param; may be repeated', (pair, pairs: string[] = []) => [...pairs, pair])
  .action(async (file: string, flags: DrawFlags) => (await import('./draw.js')).draw(file, flags))

reporting(program, 'status', 'show the leader and each node').action(status)

const session = program.command('session').description('create and inspect sessions')

reporting(session, 'create <name> <file>', 'start a session of the protocol in a YAML or JSON file')
  .option('--param <name=value>', 'set a param of the protocol; may be repeated', (pair, pairs: string[] = []) => [
    ...pairs,
    pair,
  ])
  .action(async (name: string, file: string, flags: CreateFlags) =>
    (await import('./session.js')).create(name, file, flags),
  )

reporting(session, 'list', 'list the sessions').action(async (flags: ClientFlags) =>
  (await import('./session.js')).list(flags),
)

reporting(session, 'show <name>', 'show the marking, participants, holders and waiters').action(
  async (name: string, flags: ClientFlags) => (await import('./session.js')).show(name, flags),
)

reporting(session, 'release <name>', 'settle a parked grant')
  .requiredOption('--fence <fence>', "the grant's fence", wholeNumber(1, Number.MAX_SAFE_INTEGER))
  .addOption(new Option('--as <outcome>', 'how the action ends').choices(['finish', 'rollback']).makeOptionMandatory())
  .action(async (name: string, flags: ReleaseFlags) => (await import('./session.js')).release(name, flags))

program
  .command('exec <command> [args...]')
  .usage('--lock <name> [options] -- <command> [args...]')
  .description('run a command while holding a lock; exits 124 on a timeout and 125 if the lock is lost')
  .requiredOption('--lock <name>', 'the lock to hold', textOnce)
  .option('--timeout <duration>', 'how long to wait for the lock, such as 30s (default: no limit)')
  .option('--ttl <duration>', 'how long the lock outlives this process (default: 10s)')
  .option('--label <text>', 'shown to whoever waits', textOnce)
  .option(...ENDPOINTS)
  .passThroughOptions()
  .action(
    async (command: string, args: string[], flags: ExecFlags) =>
      void (process.exitCode = await exec(command, args, flags)),
  )

try {
  await program.parseAsync()
} catch (error) {
  complain(error instanceof PetrelError ? `${error.code}: ${error.message}` : messageOf(error))
  process.exitCode = 1
}
