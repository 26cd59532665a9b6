// The verbs of `petrel session` that change a session. Each reads the session afterwards, to report what has happened
// and what is still to come.
import { LIMITS } from '../../../api/limits.js'
import { recipeOf } from '../../../api/recipes.js'
import { readTextFile } from '../../../base/text-file.js'
import type { Client, HeldAction, HolderView } from '../../../client/index.js'
import { findSession, NO_LISTS, ONLY_HOLDERS, withClient, withSession } from '../../cluster-access.js'
import { type ClientFlags, parseChanges, parseParams } from '../../options.js'
import { counted, report, shellWord, table } from '../../output.js'
import { holderTable, paramTable } from './view.js'

type CreateFlags = ClientFlags & { param?: string[]; force?: boolean }
type SetFlags = ClientFlags & { reset?: string[]; force?: boolean }
type ReleaseFlags = ClientFlags & { fence: number; as: 'finish' | 'rollback' }

export async function create(name: string, file: string, flags: CreateFlags): Promise<void> {
  const params = parseParams(flags.param)
  const text = await readTextFile(file, LIMITS.protocolBytes)
  // The node checks the file too, but a mistake in it should be reported even if no cluster can be reached. The parser
  // is imported here because the other verbs do not need it.
  const { prepareDefinition } = await import('../../../spec/definition.js')
  prepareDefinition({ text, file, params })
  const session = await withClient(flags, async (client) => {
    const { warnings } = await client.createSession(name, text, { file, params, force: flags.force })
    return { ...(await client.getSession(name)), ...(warnings.length > 0 && { warnings }) }
  })
  report(session, flags.json, ({ protocol, warnings = [] }) => [
    `session ${name} runs the protocol ${protocol}`,
    ...warnings.map((warning) => `warning: ${warning}`),
  ])
}

export async function set(name: string, pairs: string[], flags: SetFlags): Promise<void> {
  const changes = parseChanges('param', pairs, flags.reset)
  const session = await withSession(flags, name, async (client) => {
    await client.setParams(name, Object.fromEntries(changes), { force: flags.force })
    return findSession(client, name, NO_LISTS)
  })
  const { definition, overrides = {}, marking = {} } = session ?? {}
  report({ session: name, params: definition?.params ?? {}, overrides, marking }, flags.json, () => {
    if (!session) return [`session ${name} is idle and has no changed params, so it is removed until its next use`]
    const debts = Object.entries(marking).filter(([, tokens]) => tokens < 0)
    return [
      `session ${name} now has these params:`,
      ...paramTable(session),
      ...debts.map(
        ([place, tokens]) =>
          `place ${place} is at ${tokens}: no holder is evicted, and returned tokens first make up the shortfall`,
      ),
    ]
  })
}

export async function cancel(name: string, flags: ClientFlags & { waiter: string }): Promise<void> {
  const { waiter } = flags
  await withSession(flags, name, (client) => client.cancelWaiter(name, waiter))
  report({ session: name, cancelled: waiter }, flags.json, () => [`waiter ${waiter} of ${name} is cancelled`])
}

/** This says how one action of a released grant ends. */
type ReleasedPart = Pick<HeldAction, 'session' | 'action'> & { outcome: HeldAction['onAbort'] }

export async function release(name: string, flags: ReleaseFlags): Promise<void> {
  const { fence, as } = flags
  const { parts, moved } = await withSession(flags, name, async (client) => {
    const holdersNow = async (): Promise<HolderView[]> =>
      (await findSession(client, name, ONLY_HOLDERS))?.holders.filter((holder) => holder.fence === fence) ?? []
    const parts = await outcomesOf(client, name, await holdersNow(), as)
    await client.releaseGrant(name, { fence, as })
    return { parts, moved: (await holdersNow()).length === 0 }
  })
  const parkedIn = new Set(parts.filter(({ outcome }) => outcome === 'park').map(({ session }) => session))
  const words = moved
    ? { finish: 'finished', rollback: 'rolled back', park: 'parked' }
    : { finish: 'will finish', rollback: 'will roll back', park: 'will be parked' }
  const rows = parts.map(({ session, action, outcome }) => [session, action, words[outcome]])
  report({ session: name, fence, as, moved, parts }, flags.json, () => [
    moved
      ? `grant ${fence} of ${name} is released as ${as}, and its tokens have moved`
      : `grant ${fence} of ${name} is revoked as ${as}, but its tokens have not moved yet: ` +
        "they will when its holder confirms, or at its lease's deadline",
    ...(parts.length > 1 ? table(['SESSION', 'ACTION', 'OUTCOME'], rows, '  ') : []),
    ...[...parkedIn].map(
      (session) =>
        'a parked action keeps its tokens until you run: ' +
        `petrel session release ${shellWord(session)} --fence ${fence} --as finish (or --as rollback)`,
    ),
  ])
}

/** Works out how each action of a grant will end. `holders` are the grant's entries in the session that was named. */
async function outcomesOf(
  client: Client,
  session: string,
  holders: HolderView[],
  as: ReleaseFlags['as'],
): Promise<ReleasedPart[]> {
  const named = holders.map(({ action }) => ({ session, action, outcome: as }))
  const [grant] = holders
  if (!grant || grant.alsoHolds.length === 0) return named
  // Cluster version 1 applies the operator's choice to the whole of a running grant.
  const { nodes } = await client.status({ hash: false })
  const isVersion1 = !nodes.some(({ clusterVersion }) => (clusterVersion ?? 1) >= 2)
  const others = grant.alsoHolds.map(({ onAbort, ...part }): ReleasedPart => {
    return { ...part, outcome: grant.parked ? 'park' : isVersion1 ? as : onAbort }
  })
  return [...named, ...others]
}

export async function close(name: string, flags: ClientFlags): Promise<void> {
  const { before, after } = await withSession(flags, name, async (client) => {
    const before = await client.getSession(name, ONLY_HOLDERS)
    await client.closeSession(name)
    return { before, after: await findSession(client, name, ONLY_HOLDERS) }
  })
  const running = before.holders.filter(({ parked }) => !parked)
  const fences = new Set(running.map(({ fence }) => fence))
  const latecomers = after?.holders.filter(({ fence, revoked }) => revoked && !fences.has(fence)) ?? []
  const result = {
    session: name,
    gone: after === undefined,
    revoked: [...running.map((holder) => ({ ...holder, revoked: true })), ...latecomers],
    rolledBack: before.holders.filter(({ parked }) => parked),
    waiters: before.counts.waiters,
    participants: before.counts.participants,
  }
  report(result, flags.json, ({ gone, revoked, rolledBack, waiters, participants }) => {
    const lingers = recipeOf(name)
      ? 'is not gone yet: it belongs to a recipe, so it still takes requests, and is removed once it is idle'
      : 'is closed, and not gone yet: it is removed when its holders confirm, or when their leases expire'
    const ended = `ended ${counted(waiters, 'wait')} and ${counted(participants, 'enrolment')}`
    return [
      `session ${name} ${gone ? 'is closed and gone' : lingers}`,
      ...(waiters + participants > 0 ? [ended] : []),
      ...(revoked.length > 0 ? ['revoked:', ...holderTable(revoked)] : []),
      ...(rolledBack.length > 0 ? ['rolled back:', ...holderTable(rolledBack)] : []),
    ]
  })
}
