// `petrel channel` inspects and changes a session's channels, and sends and receives their messages.
import { hostname } from 'node:os'
import type { Command } from 'commander'
import { CHANGEABLE_QUALITIES, qualityChangesSchema } from '../../api/channels.js'
import { PetrelError, printable, quote } from '../../api/errors.js'
import {
  type ChannelMessage,
  type ChannelView,
  type Client,
  type Messages,
  type Participant,
  type Qualities,
  UnreadableMessageError,
} from '../../client/index.js'
import { refuse } from '../../spec/definition.js'
import { parseShape } from '../../spec/parse-shape.js'
import { unknownName } from '../../spec/spelling.js'
import { bodiesFrom, describeBody, sendAll, type SendFlags, withBody, withSendOptions } from '../bodies.js'
import { NO_LISTS, withClient } from '../cluster-access.js'
import { addVerb, type ClientFlags, once, parseChanges, positive, repeated, text } from '../options.js'
import { type Cell, report, table } from '../output.js'
import { stopSignal } from '../signals.js'
import { traceparentFromEnvironment } from '../traceparent.js'

const HEADINGS = [
  'CHANNEL',
  'SEND',
  'RECEIVE',
  'RELIABLE',
  'ORDER',
  'WINDOW',
  'SLOW',
  'JITTER',
  'DELIVER',
  'DURING',
  'RETAIN',
]

export function defineChannel(channel: Command): void {
  addVerb(channel, 'list <session>', "list a session's channels, with their qualities").action(list)
  addVerb(channel, 'show <session> <channel>', 'show the qualities, and how far behind each receiver is').action(show)
  addVerb(channel, 'set <session> <channel> [key=value...]', 'change the qualities of a channel while it is in use')
    .option('--reset <key>', 'reset a quality to the value in the protocol; may be repeated', repeated(text))
    .action(set)
  withSendOptions(withEnrolOptions(addVerb(channel, 'send <session> <channel> [body]', 'enrol, send, and leave')))
    .option('--to <name>', 'send only to this role or participant; may be repeated', repeated(text))
    .action(send)
  withEnrolOptions(addVerb(channel, 'receive <session> <channel>', 'enrol, and print a line for each message'))
    .option('--count <count>', 'leave after this many messages', once(positive))
    .action(receive)
}

function withEnrolOptions(command: Command): Command {
  return command
    .option('--role <role>', 'the role to enrol in (default: the role that the channel names)', once(text))
    .option('--name <name>', 'the name to enrol under (default: the host and the process id)', once(text))
}

function rowOf({ name, qualities }: { name: string; qualities: Qualities }): Cell[] {
  const { send, receive, reliable, order, window, slow, jitterMs, deliver, during, retain } = qualities
  const [senders, receivers] = [send?.join(',') ?? 'anyone', receive?.join(',') ?? 'anyone']
  const jitter = jitterMs > 0 ? `${jitterMs}ms` : null
  return [
    name,
    senders,
    receivers,
    reliable,
    order,
    window,
    reliable ? slow : 'drop',
    jitter,
    deliver,
    during?.join(',') ?? null,
    retain,
  ]
}

async function findChannel(client: Client, session: string, name: string): Promise<ChannelView> {
  const channels = await client.listChannels(session)
  const channel = channels.find((one) => one.name === name)
  if (channel) return channel
  throw new PetrelError(
    'NOT_FOUND',
    unknownName(
      'channel',
      name,
      channels.map((one) => one.name),
    ),
  )
}

async function list(session: string, flags: ClientFlags): Promise<void> {
  const channels = await withClient(flags, (client) => client.listChannels(session))
  report(channels, flags.json, () =>
    channels.length > 0 ? table(HEADINGS, channels.map(rowOf)) : [`session ${session} has no channels`],
  )
}

async function show(session: string, name: string, flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => findChannel(client, session, name)), flags.json, (channel) => {
    const { waiting, unclaimed, retained, receivers } = channel
    return [
      ...table(HEADINGS, [rowOf(channel)]),
      '',
      `messages: ${waiting} waiting for room, ${unclaimed} unclaimed, ${retained} retained`,
      ...(receivers.length > 0
        ? table(
            ['RECEIVER', 'UNACKNOWLEDGED'],
            receivers.map((one) => [one.name, one.unacknowledged]),
          )
        : ['no receivers']),
    ]
  })
}

async function set(
  session: string,
  name: string,
  pairs: string[],
  flags: ClientFlags & { reset?: string[] },
): Promise<void> {
  const changes = [...parseChanges('key', pairs, flags.reset)].map(
    ([key, value]) => [key, valueOf(key, value)] as const,
  )
  try {
    parseShape(qualityChangesSchema, Object.fromEntries(changes), () => CHANGEABLE_QUALITIES)
  } catch (error) {
    refuse(error)
  }
  const channel = await withClient(flags, async (client) => {
    await client.setChannel(session, name, Object.fromEntries(changes))
    return findChannel(client, session, name)
  })
  report(channel, flags.json, () => table(HEADINGS, [rowOf(channel)]))
}

function valueOf(key: string, text: string | null): unknown {
  if (key === 'send' || key === 'receive') throw new PetrelError('INVALID', `who may ${key} is fixed by the protocol`)
  if (!CHANGEABLE_QUALITIES.includes(key))
    throw new PetrelError('INVALID', unknownName('quality', key, CHANGEABLE_QUALITIES))
  if (text === null) return null
  if (key === 'during') return text.replace(/^\[(.*)\]$/, '$1').split(/, */)
  return /^(0|[1-9]\d{0,14}|true|false)$/.test(text) ? JSON.parse(text) : text
}

type EnrolFlags = ClientFlags & { role?: string; name?: string }

async function enrol(
  client: Client,
  session: string,
  channel: string,
  end: 'send' | 'receive',
  flags: EnrolFlags,
): Promise<Participant> {
  const roles = (await findChannel(client, session, channel)).qualities[end]
  const role = flags.role ?? (roles?.length === 1 ? roles[0] : undefined)
  if (role === undefined) {
    const known = roles ?? Object.keys((await client.getSession(session, NO_LISTS)).definition.roles ?? {})
    if (known.length > 0) throw new PetrelError('INVALID', `give --role, one of ${known.map(quote).join(', ')}`)
  }
  return client.enroll(session, { name: flags.name ?? `${hostname()}-${process.pid}`, role })
}

async function send(
  session: string,
  channel: string,
  body: string | undefined,
  flags: EnrolFlags & SendFlags & { to?: string[] },
): Promise<void> {
  const bodies = await bodiesFrom(body, flags)
  await withClient(flags, async (client) => {
    const me = await enrol(client, session, channel, 'send', flags)
    const options = { to: flags.to, timeout: flags.timeout, traceparent: traceparentFromEnvironment() }
    await sendAll(bodies, (one) => me.send(channel, one, options), flags)
  })
}

/** Returns the next message, or undefined at the end. The error about an unreadable message stands in for that message. */
async function nextOf(messages: Messages): Promise<ChannelMessage | UnreadableMessageError | undefined> {
  try {
    return (await messages.next()).value
  } catch (error) {
    if (error instanceof UnreadableMessageError) return error
    throw error
  }
}

/** A body that cannot be read exactly is shown as it was sent. */
function lineOf(message: ChannelMessage | UnreadableMessageError, flags: ClientFlags): string {
  if (!(message instanceof UnreadableMessageError))
    return flags.json ? JSON.stringify(withBody(message)) : printable(`${message.from}: ${describeBody(message.body)}`)
  const { id, from, json } = message
  return flags.json ? JSON.stringify({ id, from, json }) : printable(`${from}: ${json}`)
}

async function receive(session: string, channel: string, flags: EnrolFlags & { count?: number }): Promise<void> {
  await withClient(flags, async (client) => {
    const me = await enrol(client, session, channel, 'receive', flags)
    let messages = me.receive(channel)
    let left = flags.count ?? Infinity
    const stop = (): void => {
      left = 0
      void messages.return?.()
    }
    stopSignal().addEventListener('abort', stop)
    // A reader such as `head` closes its input when it has had enough.
    process.stdout.on('error', stop)
    for (let message; left > 0 && (message = await nextOf(messages)); left--) {
      const line = lineOf(message, flags)
      if (await new Promise((resolve) => process.stdout.write(`${line}\n`, resolve))) break
      if (message instanceof UnreadableMessageError) {
        message.skip()
        messages = me.receive(channel)
      } else messages.ack()
    }
    await messages.return?.()
  })
}
