import { hostname } from 'node:os'
import { PetrelError, printable, quote } from '../../api/errors.js'
import {
  type ChannelMessage,
  type Client,
  type Messages,
  type Participant,
  UnreadableMessageError,
} from '../../client/index.js'
import { bodiesFrom, describeBody, sendAll, type SendFlags, withBody } from '../bodies.js'
import { NO_LISTS, withClient } from '../cluster-access.js'
import { type ClientFlags } from '../options.js'
import { stopSignal } from '../signals.js'
import { findChannel } from './channel.js'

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

export async function send(
  session: string,
  channel: string,
  body: string | undefined,
  flags: EnrolFlags & SendFlags & { to?: string[] },
): Promise<void> {
  const bodies = await bodiesFrom(body, flags)
  await withClient(flags, async (client) => {
    const me = await enrol(client, session, channel, 'send', flags)
    await sendAll(bodies, (one) => me.send(channel, one, { to: flags.to, timeout: flags.timeout }), flags)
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

export async function receive(session: string, channel: string, flags: EnrolFlags & { count?: number }): Promise<void> {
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
