import { PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { readTextFile } from '../../base/text-file.js'
import type { GroupSummary, GroupView } from '../../client/index.js'
import { prepareGroup } from '../../spec/group.js'
import { bodiesFrom, describeBody, sendAll, type SendFlags, withBody } from '../bodies.js'
import { withClient } from '../cluster-access.js'
import type { ClientFlags } from '../options.js'
import { counted, report, shortened, table, tableOr } from '../output.js'

export async function create(file: string, flags: ClientFlags & { update?: boolean }): Promise<void> {
  const text = await readTextFile(file, LIMITS.protocolBytes)
  // The node checks it too, but a mistake in a file should not need a cluster to be found.
  const { name } = prepareGroup({ text, file })
  const group = await withClient(flags, async (client) => {
    await client.createGroup(text, { file, update: flags.update })
    return client.getGroup(name)
  })
  report(group, flags.json, ({ settings }) => [`group ${name} consumes ${settings.topics.join(', ')}`])
}

export async function list(flags: ClientFlags): Promise<void> {
  const rowOf = ({ name, settings, instances, pending, parked }: GroupSummary) => {
    const primaries = instances.filter(({ role }) => role === 'primary').length
    return [
      name,
      settings.topics.join(','),
      `${primaries} of ${settings.primaries}`,
      instances.length - primaries,
      pending,
      parked,
    ]
  }
  report(await withClient(flags, (client) => client.listGroups()), flags.json, (groups) =>
    tableOr(
      'there are no groups',
      ['GROUP', 'TOPICS', 'PRIMARIES', 'STANDBYS', 'PENDING', 'PARKED'],
      groups.map(rowOf),
    ),
  )
}

export async function show(name: string, flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.getGroup(name)), flags.json, describe)
}

function describe({ name, settings, instances, slots, pending, parked, waiting }: GroupView): string[] {
  const { topics, routing, standby, attempts, timeoutMs, maxPending } = settings
  return [
    `group ${name} consumes ${topics.join(', ')}`,
    `routing ${routing}; secondary ${standby.secondary}, dr ${standby.dr}; ${counted(attempts, 'attempt')} of ${timeoutMs}ms; maxPending ${maxPending}`,
    `messages: ${pending} pending, ${parked} parked, ${waiting} waiting for room`,
    '',
    ...table(
      ['SLOT', 'PRIMARY', 'HANDLING', 'STATE'],
      slots.map(({ instance, handling, state }, at) => [at, instance, handling, shortened(describeBody(state))]),
    ),
    '',
    ...(instances.length > 0
      ? table(
          ['INSTANCE', 'SITE', 'ROLE', 'READY'],
          instances.map((one) => [one.name, one.site, one.role, one.ready]),
        )
      : ['no instances']),
  ]
}

export async function remove(name: string, flags: ClientFlags & { force?: boolean }): Promise<void> {
  await withClient(flags, (client) => client.deleteGroup(name, { force: flags.force }))
  report({ deleted: name }, flags.json, () => [`group ${name} is deleted`])
}

export async function publish(
  topic: string,
  body: string | undefined,
  flags: SendFlags & { optional?: boolean },
): Promise<void> {
  const bodies = await bodiesFrom(body, flags)
  await withClient(flags, (client) =>
    sendAll(bodies, (one) => client.publish(topic, one, { timeout: flags.timeout, optional: flags.optional }), flags),
  )
}

export async function parked(name: string, flags: ClientFlags & { after?: number; limit?: number }): Promise<void> {
  const messages = await withClient(flags, (client) =>
    client.listParked(name, { after: flags.after, limit: flags.limit }),
  )
  const rows = messages.map(({ id, topic, attempts, cause, body, json }) => [
    id,
    topic,
    attempts,
    cause,
    shortened(json ?? describeBody(body)),
  ])
  report(messages.map(withBody), flags.json, () =>
    tableOr(`group ${name} has no parked messages`, ['ID', 'TOPIC', 'ATTEMPTS', 'CAUSE', 'BODY'], rows),
  )
}

export function unparker(verb: 'resend' | 'discard') {
  return async (name: string, ids: number[] = [], flags: ClientFlags & { all?: boolean }): Promise<void> => {
    if (ids.length > 0 === (flags.all === true)) throw new PetrelError('INVALID', `${verb} takes either ids or --all`)
    const result = await withClient(flags, async (client) => {
      const count = await client[`${verb}Parked`](name, flags.all ? undefined : ids)
      // An emitted message stays parked for as long as no group matches its topic.
      const left = flags.all ? (await client.getGroup(name)).parked : 0
      return { count, ...(left > 0 && { left }) }
    })
    report(result, flags.json, ({ count, left }) => [
      `${verb === 'resend' ? 'resent' : 'discarded'} ${counted(count, 'message')}`,
      ...(left
        ? [`the group still has ${counted(left, 'parked message')}; "petrel group parked" gives the causes`]
        : []),
    ])
  }
}
