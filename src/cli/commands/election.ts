// `petrel election` shows who leads an election.
import type { Command } from 'commander'
import { printable, quote } from '../../api/errors.js'
import type { Leader } from '../../client/index.js'
import { withClient } from '../cluster-access.js'
import { addVerb, type ClientFlags } from '../options.js'
import { report } from '../output.js'
import { stopSignal } from '../signals.js'

export function defineElection(election: Command): void {
  addVerb(
    election,
    'leader <name>',
    "show the election's leader: its fence, value and client, and since when it leads",
  ).action(showLeader)
  addVerb(election, 'observe <name>', 'show the leader, and then each change of leader').action(observe)
}

function describe(leader: Leader | undefined): string {
  if (!leader) return 'no leader'
  const { fence, value, client, since } = leader
  const identity = `${client === null ? '' : `, client ${quote(client)}`}${since === null ? '' : `, since ${since}`}`
  return printable(`fence ${fence}, value ${JSON.stringify(value)}${identity}`)
}

async function showLeader(name: string, flags: ClientFlags): Promise<void> {
  const leader = await withClient(flags, (client) => client.election(name).leader())
  report({ leader: leader ?? null }, flags.json, () => [describe(leader)])
}

function observe(name: string, flags: ClientFlags): Promise<void> {
  const print = (leader: Leader | undefined): void => {
    const at = new Date().toISOString()
    const line = flags.json ? JSON.stringify({ at, leader: leader ?? null }) : `${at} ${describe(leader)}`
    process.stdout.write(`${printable(line)}\n`)
  }
  // Closing the client ends the observation.
  return withClient(
    flags,
    (client) =>
      new Promise<void>((resolve, reject) => {
        stopSignal().addEventListener('abort', () => resolve())
        process.stdout.on('error', (error: NodeJS.ErrnoException) =>
          error.code === 'EPIPE' ? resolve() : reject(error),
        )
        client.election(name).observe(print, { onError: reject })
      }),
  )
}
