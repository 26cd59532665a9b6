import { CHANGEABLE_QUALITIES, qualityChangesSchema } from '../../api/channels.js'
import { PetrelError } from '../../api/errors.js'
import type { ChannelView, Client, Qualities } from '../../client/index.js'
import { refuse } from '../../spec/definition.js'
import { parseShape, unknownName } from '../../spec/definition-error.js'
import { withClient } from '../cluster-access.js'
import type { ClientFlags } from '../options.js'
import { type Cell, report, table } from '../output.js'
import { parseChanges } from '../params.js'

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

export async function findChannel(client: Client, session: string, name: string): Promise<ChannelView> {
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

export async function list(session: string, flags: ClientFlags): Promise<void> {
  const channels = await withClient(flags, (client) => client.listChannels(session))
  report(channels, flags.json, () =>
    channels.length > 0 ? table(HEADINGS, channels.map(rowOf)) : [`session ${session} has no channels`],
  )
}

export async function show(session: string, name: string, flags: ClientFlags): Promise<void> {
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

export async function set(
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
