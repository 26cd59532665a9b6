// `petrel watchdog` keeps nodes running, or starts a command on demand. The work itself is done in src/watchdog.
import { type Command, Option } from 'commander'
import { destination, pino } from 'pino'
import type { Site } from '../../client/index.js'
import { sizeHeapsOfNodes } from '../../node/heap-limit.js'
import { nodesIn } from '../../setup/layout.js'
import { coldStandby } from '../../watchdog/cold-standby.js'
import { OnDemandProcess } from '../../watchdog/on-demand.js'
import type { WatchdogOptions } from '../../watchdog/watchdog.js'
import { workerCondition } from '../../watchdog/worker-condition.js'
import { withClient } from '../cluster-access.js'
import { type ClientFlags, INSECURE_OPTION, withConnectOptions } from '../options.js'
import { stopSignal } from '../signals.js'

type WatchdogFlags = WatchdogOptions & ClientFlags & { group?: string; site?: Site; tasks?: string }

export function defineWatchdog(command: Command): void {
  withConnectOptions(command)
    .usage('[options] [-- <command> [args...]]')
    .option('--config <file>', "one node's node.yaml")
    .option('--dir <folder>', 'a folder with a subfolder for each node')
    .option('--group <name>', 'run the command while this group needs another instance')
    .option('--tasks <names>', 'run the command while any of these tasks, comma-separated, needs a worker')
    .addOption(
      new Option('--site <site>', "the command's site (default: the site that the group declares cold)").choices([
        'main',
        'dr',
      ]),
    )
    .option('--log <file>', "append the watchdog's log to this file instead of stdout")
    .option('--no-revive', 'do not let the nodes restart the watchdog; use this under an init system')
    .option(...INSECURE_OPTION)
    .addOption(new Option('--revived').hideHelp())
    .action(watchdog)
}

async function watchdog([program, ...args]: string[], flags: WatchdogFlags): Promise<void> {
  const { config, dir, group, site, tasks } = flags
  if ([config, dir, group, tasks].filter((given) => given !== undefined).length !== 1) {
    throw new Error(
      "give one of --config with a node's node.yaml, --dir with a folder of nodes, or --group or --tasks with a command",
    )
  }
  if (site !== undefined && group === undefined) throw new Error('--site goes with --group')
  if ((group ?? tasks) === undefined) {
    if (program !== undefined) throw new Error('a command goes with --group or --tasks')
    sizeHeapsOfNodes(dir === undefined ? 1 : nodesIn(dir).length)
    return (await import('../../watchdog/watchdog.js')).runWatchdog(flags, stopSignal())
  }
  const flag = group === undefined ? '--tasks' : '--group'
  if (program === undefined)
    throw new Error(`${flag} needs a command, as in: petrel watchdog ${flag} NAME -- node main.js`)
  const names = (tasks ?? '')
    .split(',')
    .map((name) => name.trim())
    .filter(Boolean)
  if (tasks !== undefined && names.length === 0)
    throw new Error('--tasks: expected the names of tasks, separated by commas')
  const logger = pino({ base: { group, tasks, pid: process.pid } }, destination({ dest: flags.log ?? 1, sync: true }))
  await withClient(flags, async (client) => {
    const demand = group === undefined ? workerCondition(client, names) : await coldStandby(client, group, site)
    const stop = stopSignal()
    logger.info({ site: demand.env.PETREL_SITE }, 'watching')
    await new OnDemandProcess(
      { ...demand, env: { ...demand.env, ...environmentOf(flags) } },
      [program, ...args],
      logger,
    ).run(stop)
  })
}

/** Passes the connection flags on as environment variables, so that the command reaches the same cluster. */
function environmentOf({ endpoints, tokenFile, ca, tls }: ClientFlags): Record<string, string> {
  return {
    ...(endpoints && { PETREL_ENDPOINTS: endpoints }),
    ...(tokenFile && { PETREL_TOKEN_FILE: tokenFile, PETREL_TOKEN: '' }),
    ...(ca && { PETREL_CA: ca }),
    ...(tls && { PETREL_TLS: '1' }),
  }
}
