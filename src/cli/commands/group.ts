// `petrel group` creates and inspects resiliency groups, publishes to them, and handles their parked messages.
import type { Command } from 'commander'
import { PetrelError } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { readTextFile } from '../../base/text-file.js'
import type { GroupSummary, GroupView } from '../../client/index.js'
import { prepareGroup } from '../../spec/group.js'
import { bodiesFrom, describeBody, sendAll, type SendFlags, withBody, withSendOptions } from '../bodies.js'
import { withClient } from '../cluster-access.js'
import { addVerb, type ClientFlags, LIMIT_OPTION, once, positive, repeated } from '../options.js'
import { counted, report, shortened, table, tableOr } from '../output.js'
import { traceparentFromEnvironment } from '../traceparent.js'

export function defineGroup(group: Command): void {
  addVerb(group, 'create <file>', 'create the group that a YAML or JSON file declares')
    .option('--update', 'if the group exists with other settings, replace them')
    .action(create)
  addVerb(group, 'list', 'list the groups').action(list)
  addVerb(group, 'show <name>', "show a group's instances, states and message counts").action(show)
  addVerb(group, 'delete <name>', 'delete a group with its states')
    .option('--force', 'delete the group even if it has messages or instances')
    .action(remove)
  withSendOptions(addVerb(group, 'publish <topic> [body]', 'publish to every group that the topic matches'))
    .option('--optional', 'succeed, and drop the message, if no group matches')
    .action(publish)
  addVerb(
    group,
    'parked <name>',
    'list the messages that failed, or were emitted and matched no group, with the causes',
  )
    .option('--after <id>', 'list only messages with higher ids', once(positive))
    .option(...LIMIT_OPTION)
    .action(parked)
  addVerb(group, 'body <name>', "print a parked message's whole body, as JSON or in base64")
    .argument('<id>', "the message's id", positive)
    .action(parkedBody)
  for (const [verb, description] of [
    ['resend', 'put parked messages at the end of the backlog'],
    ['discard', 'delete parked messages'],
  ] as const) {
    addVerb(group, `${verb} <name>`, description)
      .argument('[ids...]', 'the ids of the messages', repeated(positive))
      .option('--all', `${verb} every parked message`)
      .action(resendOrDiscard(verb))
  }
}

async function create(file: string, flags: ClientFlags & { update?: boolean }): Promise<void> {
  const text = await readTextFile(file, LIMITS.protocolBytes)
  // The node checks the file too, but a mistake in it should be reported even if no cluster can be reached.
  const { name } = prepareGroup({ text, file })
  const group = await withClient(flags, async (client) => {
    await client.createGroup(text, { file, update: flags.update })
    return client.getGroup(name)
  })
  report(group, flags.json, ({ settings }) => [`group ${name} consumes ${settings.topics.join(', ')}`])
}

async function list(flags: ClientFlags): Promise<void> {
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

async function show(name: string, flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.getGroup(name)), flags.json, describe)
}

function describe({ name, settings, instances, slots, pending, parked, waiting }: GroupView): string[] {
  const { topics, routing, standby, attempts, timeoutMs, maxPending, prefetch = 1 } = settings
  return [
    `group ${name} consumes ${topics.join(', ')}`,
    `routing ${routing}; secondary ${standby.secondary}, dr ${standby.dr}; ` +
      `${counted(attempts, 'attempt')} of ${timeoutMs}ms; maxPending ${maxPending}; prefetch ${prefetch}`,
    `messages: ${pending} pending, ${parked} parked, ${waiting} waiting for room`,
    '',
    ...table(
      ['SLOT', 'PRIMARY', 'HANDLING', 'CLAIMED', 'STATE'],
      slots.map(({ instance, handling, claimed, state }, at) => [
        at,
        instance,
        handling,
        claimed,
        shortened(describeBody(state)),
      ]),
    ),
    '',
    ...(instances.length > 0
      ? table(
          ['INSTANCE', 'SITE', 'ROLE', 'READY', 'PIPELINED', 'CLIENT', 'JOINED'],
          instances.map((one) => [one.name, one.site, one.role, one.ready, one.pipelined, one.client, one.since]),
        )
      : ['no instances']),
  ]
}

async function remove(name: string, flags: ClientFlags & { force?: boolean }): Promise<void> {
  await withClient(flags, (client) => client.deleteGroup(name, { force: flags.force }))
  report({ deleted: name }, flags.json, () => [`group ${name} is deleted`])
}

async function publish(
  topic: string,
  body: string | undefined,
  flags: SendFlags & { optional?: boolean },
): Promise<void> {
  const bodies = await bodiesFrom(body, flags)
  const options = { timeout: flags.timeout, optional: flags.optional, traceparent: traceparentFromEnvironment() }
  await withClient(flags, (client) => sendAll(bodies, (one) => client.publish(topic, one, options), flags))
}

async function parkedBody(name: string, id: number, flags: ClientFlags): Promise<void> {
  const message = await withClient(flags, (client) => client.getParkedBody(name, id))
  const { body, json } = message
  report(withBody(message), flags.json, () => [
    json ?? (body instanceof Uint8Array ? Buffer.from(body).toString('base64') : JSON.stringify(body)),
  ])
}

async function parked(name: string, flags: ClientFlags & { after?: number; limit?: number }): Promise<void> {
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

function resendOrDiscard(verb: 'resend' | 'discard') {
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
