// `petrel why` explains what blocks each waiter. This file fetches the waits, wait-graph.ts finds their chains and cycles,
// and wait-report.ts puts those into words.
import type { Command } from 'commander'
import { quote } from '../../../api/errors.js'
import { PAGE_LIMITS } from '../../../api/lists.js'
import type { Client, WaitView } from '../../../client/index.js'
import { findSession, NO_LISTS, withClient } from '../../cluster-access.js'
import { type ClientFlags, once, text, withClientOptions } from '../../options.js'
import { report } from '../../output.js'
import { WaitGraph } from './wait-graph.js'
import { describeWaits } from './wait-report.js'

type WhyFlags = ClientFlags & { session?: string }

/** Each round makes the node look through every wait, so after this many rounds all waits are fetched instead. */
const MAX_ROUNDS = 5

interface Filter {
  label: string | undefined
  session: string | undefined
}

export function defineWhy(command: Command): void {
  withClientOptions(command)
    .option('--session <name>', 'start only from the waiters in this session', once(text))
    .action(why)
}

/** Fetches the waits that match the filter, and at least all the waits that their chains of blockers lead to. */
export async function fetchChains(client: Pick<Client, 'listWaits'>, filter: Filter): Promise<WaitView[]> {
  if (filter.label === undefined && filter.session === undefined) return client.listWaits()
  const leases = new Set<number>()
  for (let round = 0; round < MAX_ROUNDS && leases.size <= PAGE_LIMITS.items; round++) {
    const waits = await client.listWaits({ ...filter, alsoLeases: [...leases] })
    const known = leases.size
    for (const { blockers } of waits) for (const { lease } of blockers) if (lease !== null) leases.add(lease)
    if (leases.size === known) return waits
  }
  return client.listWaits()
}

function describeNone({ label, session }: Filter): string {
  if (label === undefined) return session === undefined ? 'nobody is waiting' : `nobody is waiting in ${quote(session)}`
  const where = session === undefined ? '' : ` in ${quote(session)}`
  return `no waiter${where} has the label ${quote(label)}; "petrel why" shows every waiter, and "petrel why --session lock/NAME" those of one lock`
}

const describeMissing = (session: string): string =>
  `there is no session ${quote(session)}. A lock's session is named lock/NAME, and exists while the lock is in use; ` +
  '"petrel session list" shows every session'

async function why(label: string | undefined, flags: WhyFlags): Promise<void> {
  const filter = { label, session: flags.session }
  const { all, none } = await withClient(flags, async (client) => {
    const all = await fetchChains(client, filter)
    const { session } = filter
    const isMissing =
      session !== undefined && all.length === 0 && !flags.json && !(await findSession(client, session, NO_LISTS))
    return { all, none: isMissing ? describeMissing(session) : describeNone(filter) }
  })
  const roots = all.filter(
    (wait) =>
      (label ?? wait.label) === wait.label && wait.asks.some(({ session }) => (filter.session ?? session) === session),
  )
  const graph = new WaitGraph(all)
  const { waits, cycles } = graph.trace(roots)
  const answer = {
    waiters: waits,
    cycles: cycles.map(({ steps, ...cycle }) => ({
      steps: steps.map(({ wait, blocker }) => ({ waiter: wait.id, blocker: blocker.id })),
      ...cycle,
    })),
  }
  report(answer, flags.json, () => (roots.length > 0 ? describeWaits(graph, roots, cycles) : [none]))
}
