// An operator's verbs. Each looks at the session afterwards, to say what has and has not happened yet.
import { recipeOf } from '../wire/recipes.js'
import { findSession, NO_LISTS, ONLY_HOLDERS, withClient } from './cluster-access.js'
import type { ClientFlags } from './options.js'
import { counted, report } from './output.js'
import { parseChanges } from './params.js'
import { holderTable, paramTable } from './session-view.js'

export type SetFlags = ClientFlags & { reset?: string[] }
export type ReleaseFlags = ClientFlags & { fence: number; as: 'finish' | 'rollback' }

export async function set(name: string, pairs: string[], flags: SetFlags): Promise<void> {
  const changes = parseChanges('param', pairs, flags.reset)
  const session = await withClient(flags, async (client) => {
    await client.setParams(name, Object.fromEntries(changes))
    return findSession(client, name, NO_LISTS)
  })
  const { definition, overrides = {}, marking = {} } = session ?? {}
  report({ session: name, params: definition?.params ?? {}, overrides, marking }, flags.json, () => {
    if (!session) return [`session ${name} is idle and has nothing set, so it is gone until its next use`]
    const debts = Object.entries(marking).filter(([, tokens]) => tokens < 0)
    return [
      `session ${name} now has these params:`,
      ...paramTable(session),
      ...debts.map(([place, tokens]) => `place ${place} is at ${tokens}: nobody is evicted, and returns repay that`),
    ]
  })
}

export async function release(name: string, flags: ReleaseFlags): Promise<void> {
  const { fence, as } = flags
  const after = await withClient(flags, async (client) => {
    await client.releaseGrant(name, { fence, as })
    return findSession(client, name, ONLY_HOLDERS)
  })
  const moved = !after?.holders.some((holder) => holder.fence === fence)
  report({ session: name, fence, as, moved }, flags.json, () => [
    moved
      ? `grant ${fence} of ${name} is released as ${as}, and its tokens have moved`
      : `grant ${fence} of ${name} is revoked as ${as}, but its tokens have not moved yet: ` +
        "they will when its holder confirms, or at its lease's deadline",
  ])
}

export async function close(name: string, flags: ClientFlags): Promise<void> {
  const { before, after } = await withClient(flags, async (client) => {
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
      ? 'is not gone yet: it goes when it is idle, and as a recipe it still takes requests'
      : "is closed, and not gone yet: it goes when its holders confirm, or at their leases' deadlines"
    const ended = `ended ${counted(waiters, 'wait')} and ${counted(participants, 'enrolment')}`
    return [
      `session ${name} ${gone ? 'is closed and gone' : lingers}`,
      ...(waiters + participants > 0 ? [ended] : []),
      ...(revoked.length > 0 ? ['revoked:', ...holderTable(revoked)] : []),
      ...(rolledBack.length > 0 ? ['rolled back:', ...holderTable(rolledBack)] : []),
    ]
  })
}
