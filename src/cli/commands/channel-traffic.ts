import { hostname } from 'node:os'
import { PetrelError, printable, quote } from '../../api/errors.js'
import { type Client, type Participant, UnreadableMessageError } from '../../client/index.js'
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

/** The line for the next message, or undefined at the end. A body that cannot be read exactly is shown as it was sent. */
async function nextLine(messages: ReturnType<Participant['receive']>, flags: ClientFlags): Promise<string | undefined> {
  try {
    const next = await messages.next()
    if (next.done) return undefined
    const message = next.value
    return flags.json ? JSON.stringify(withBody(message)) : printable(`${message.from}: ${describeBody(message.body)}`)
  } catch (error) {
    if (!(error instanceof UnreadableMessageError)) throw error
    const { id, from, json } = error
    return flags.json ? JSON.stringify({ id, from, json }) : printable(`${from}: ${json}`)
  }
}

export async function receive(session: string, channel: string, flags: EnrolFlags & { count?: number }): Promise<void> {
  await withClient(flags, async (client) => {
    const me = await enrol(client, session, channel, 'receive', flags)
    const messages = me.receive(channel)
    stopSignal().addEventListener('abort', () => void messages.return?.())
    // A reader such as `head` has had enough.
    process.stdout.on('error', () => void messages.return?.())
    let left = flags.count ?? Infinity
    for (let line; (line = await nextLine(messages, flags)) !== undefined;) {
      if (await new Promise((resolve) => process.stdout.write(`${line}\n`, resolve))) break
      messages.ack()
      if (--left === 0) break
    }
    await messages.return?.()
  })
}
