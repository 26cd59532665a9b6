import { destination, pino } from 'pino'
import type { Site } from '../client/index.js'
import { coldStandby } from '../watchdog/cold-standby.js'
import { OnDemand } from '../watchdog/on-demand.js'
import type { WatchdogOptions } from '../watchdog/watchdog.js'
import { withClient } from './cluster-access.js'
import { type ClientFlags, stopSignal } from './options.js'

type WatchdogFlags = WatchdogOptions & ClientFlags & { group?: string; site?: Site }

export async function watchdog([program, ...args]: string[], flags: WatchdogFlags): Promise<void> {
  const { config, dir, group, site } = flags
  if ([config, dir, group].filter((given) => given !== undefined).length !== 1) {
    throw new Error(
      "give one of --config with a node's node.yaml, --dir with a folder of nodes, or --group with a command",
    )
  }
  if (group === undefined) {
    if ((program ?? site) !== undefined) throw new Error('a command and --site go with --group')
    return (await import('../watchdog/watchdog.js')).runWatchdog(flags, stopSignal())
  }
  if (program === undefined)
    throw new Error('--group needs a command, as in: petrel watchdog --group G -- node consumer.js')
  const logger = pino({ base: { group, pid: process.pid } }, destination({ dest: flags.log ?? 1, sync: true }))
  await withClient(flags, async (client) => {
    const demand = await coldStandby(client, group, site)
    const stop = stopSignal()
    logger.info({ site: demand.env.PETREL_SITE }, 'watching')
    await new OnDemand({ ...demand, env: { ...demand.env, ...environmentOf(flags) } }, [program, ...args], logger).run(
      stop,
    )
  })
}

/** So that the command reaches the same cluster. */
function environmentOf({ endpoints, tokenFile, ca, tls }: ClientFlags): Record<string, string> {
  return {
    ...(endpoints && { PETREL_ENDPOINTS: endpoints }),
    ...(tokenFile && { PETREL_TOKEN_FILE: tokenFile, PETREL_TOKEN: '' }),
    ...(ca && { PETREL_CA: ca }),
    ...(tls && { PETREL_TLS: '1' }),
  }
}
