import { readTextFile } from '../base/text-file.js'
import type { SessionView } from '../client/index.js'
import { prepareDefinition } from '../spec/definition.js'
import { PetrelError, quote } from '../wire/errors.js'
import { LIMITS } from '../wire/limits.js'
import { type ClientFlags, withClient } from './options.js'
import { report, table } from './output.js'

export type CreateFlags = ClientFlags & { param?: string[] }
export type ReleaseFlags = ClientFlags & { fence: number; as: 'finish' | 'rollback' }

export async function create(name: string, file: string, flags: CreateFlags): Promise<void> {
  const params = Object.fromEntries((flags.param ?? []).map(splitParam))
  const text = await readTextFile(file, LIMITS.protocolBytes)
  // The node checks it too, but a mistake in a file should not need a cluster to be found.
  prepareDefinition({ text, file, params })
  const session = await withClient(flags, async (client) => {
    await client.createSession(name, text, { file, params })
    return client.getSession(name)
  })
  report(session, flags.json, ({ protocol }) => [`session ${name} runs the protocol ${protocol}`])
}

export async function list(flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.listSessions()), flags.json, (sessions) => {
    const rows = sessions.map((s) => [s.name, s.protocol, s.participants, s.holders, s.waiters])
    return rows.length > 0
      ? table(['SESSION', 'PROTOCOL', 'PARTICIPANTS', 'HOLDERS', 'WAITERS'], rows)
      : ['no sessions']
  })
}

export async function show(name: string, flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.getSession(name)), flags.json, describe)
}

export async function release(name: string, flags: ReleaseFlags): Promise<void> {
  const { fence, as } = flags
  await withClient(flags, (client) => client.releaseGrant(name, { fence, as }))
  report({ session: name, fence, as }, flags.json, () => [`grant ${fence} of ${name} is released as ${as}`])
}

function splitParam(pair: string): [string, string] {
  const split = pair.indexOf('=')
  if (split < 1) throw new PetrelError('INVALID', `--param takes NAME=VALUE, not ${quote(pair)}`)
  return [pair.slice(0, split), pair.slice(split + 1)]
}

function describe({ name, protocol, started, marking, participants, holders, waiters }: SessionView): string[] {
  const section = (title: string, headings: string[], rows: Parameters<typeof table>[1]): string[] =>
    rows.length > 0 ? ['', `${title}:`, ...table(headings, rows, '  ')] : ['', `${title}: none`]
  const asker = ['ACTION', 'PARTICIPANT', 'LABEL', 'LEASE']
  return [
    `session ${name}, protocol ${protocol}${started ? '' : ' (not started: a role is below its minimum)'}`,
    ...section('marking', ['PLACE', 'TOKENS'], Object.entries(marking)),
    ...section(
      'participants',
      ['NAME', 'ROLE'],
      participants.map((p) => [p.name, p.role]),
    ),
    ...section(
      'holders',
      [...asker, 'FENCE', 'PARKED'],
      holders.map((h) => [h.action, h.participant, h.label, h.lease, h.fence, h.parked]),
    ),
    ...section(
      'waiters',
      [...asker, 'BLOCKED BY'],
      waiters.map((w) => [w.action, w.participant, w.label, w.lease, w.blockedBy]),
    ),
  ]
}
