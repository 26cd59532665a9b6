// Tells whoever reads the log of a failed `exec` which actions are now parked, and how an operator can settle them.
import { setTimeout as sleep } from 'node:timers/promises'
import { quote } from '../../../api/errors.js'
import type { Client } from '../../../client/index.js'
import { findSession, ONLY_HOLDERS } from '../../cluster-access.js'
import type { ClientFlags } from '../../options.js'
import { printError, shellWord } from '../../output.js'
import type { SessionAction } from './hold-flags.js'

const MAX_POLLS = 40
const POLL_INTERVAL_MS = 50

export interface EndedGrant {
  fence: number
  actions: SessionAction[]
  /**
   * The cluster has been told that the grant has ended, or is about to be. If not, the lease's expiry aborts the grant.
   */
  returned: boolean
}

export async function reportParked(
  client: Client,
  { fence, actions, returned }: EndedGrant,
  flags: ClientFlags & { role?: string },
): Promise<void> {
  const parking = actions.filter(({ session, action }) => session.definition.actions?.[action]?.onAbort === 'park')
  const known = returned ? await parkedOf(client, fence, parking).catch(() => undefined) : undefined
  const parked = known ?? parking
  if (parked.length === 0) return
  const what = parked.map(({ session, action }) => `${quote(action)} in ${quote(session.name)}`).join(', ')
  const state = known ? 'is parked' : 'is parked once its lease runs out, unless it has ended by then'
  printError(`grant ${fence} (${what}) ${state}. It keeps its tokens until you run one of these:`)
  const option = (flag: string, value?: string): string => (value === undefined ? '' : ` ${flag} ${shellWord(value)}`)
  const access = option('--token-file', flags.tokenFile) + option('--ca', flags.ca) + (flags.tls ? ' --tls' : '')
  const endpoints = option('--endpoints', flags.endpoints) + access
  for (const name of new Set(parked.map(({ session }) => session.name))) {
    for (const as of ['finish', 'rollback']) {
      const rest = `--fence ${fence} --as ${as}${endpoints}`
      const words = name.startsWith('-') ? `${rest} -- ${shellWord(name)}` : `${shellWord(name)} ${rest}`
      printError(`  petrel session release ${words}`)
    }
  }
  printError(`  petrel exec --adopt ${fence}${option('--role', flags.role)}${endpoints} -- COMMAND`)
}

/**
 * Returns the actions that are really parked, since an operator or the session's close may have settled them another
 * way. A revoked grant is given back without waiting for a reply, so the function polls while the grant is still
 * running. Returns undefined if the grant is still running at the last poll.
 */
async function parkedOf(client: Client, fence: number, actions: SessionAction[]): Promise<SessionAction[] | undefined> {
  for (let look = 0; look < MAX_POLLS; look++, await sleep(POLL_INTERVAL_MS)) {
    const holders = await Promise.all(
      actions.map(async ({ session, action }) => {
        const now = await findSession(client, session.name, ONLY_HOLDERS)
        return now?.holders.find((holder) => holder.fence === fence && holder.action === action)
      }),
    )
    if (holders.every((holder) => !holder || holder.parked)) return actions.filter((_, at) => holders[at])
  }
  return undefined
}
