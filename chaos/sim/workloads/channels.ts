import { LIMITS } from '../../../src/api/limits.js'
import type { Protocol } from '../../../src/api/protocol.js'
import { getOrAdd } from '../../../src/base/collections.js'
import type { ChannelMessage, Participant, QualityChanges } from '../../../src/client/index.js'
import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import type { WorkloadContext, Workload } from './workload.js'

const SESSION = 'channel'
const MAX_WINDOW = 8

const PROTOCOL: Protocol = {
  protocol: 'talk',
  places: { floor: 1 },
  actions: { speak: { hold: 'floor' } },
  channels: {
    all: { order: 'total', window: 2 },
    one: { deliver: 'one', window: 4 },
    lossy: { reliable: false, window: 4, jitter: 20 },
  },
}

const CHANGES: QualityChanges[] = [
  { window: MAX_WINDOW },
  { window: null },
  { slow: 'evict' },
  { slow: null },
  { jitter: 50 },
  { jitter: null },
  { retain: 2 },
  { retain: null },
]

type Channel = 'all' | 'one' | 'lossy'

interface Note {
  token: number
  padding: string
}

interface Sent {
  from: string
  padding: string
  /** The message's id, once its sender has been told that the message was admitted. */
  id?: number
  /** Whether the sender has been told that the message will never arrive. */
  refused: boolean
  receivers: string[]
}

/** What one enrolment has received on the channel `all`, and what it has yet to receive. */
interface Seen {
  lastId: number
  tokens: Set<number>
  owed: Map<number, number>
}

/** Participants enrol and leave while they send and receive, and the channels' qualities change meanwhile. */
export function channels({ reference }: WorkloadContext): Workload {
  const sent = new Map<number, Sent & { channel: Channel }>()
  const seenBy = new Map<Participant, Seen>()
  let enrolments = 0

  function checkArrival(me: Participant, channel: Channel, { id, from, body }: ChannelMessage<Note>): void {
    const message = sent.get(body.token)
    const what = (): string => `${me.name} got message ${body.token} from ${from} on ${channel}, with id ${id}`
    const intact = message?.channel === channel && message.from === from && message.padding === body.padding
    check(intact && (message.id ?? id) === id, 'a message arrives as it was sent', what)
    check(!message.refused, 'a refused message never arrives', what)
    check(!message.receivers.includes(me.name), 'no message is repeated within an enrolment', what)
    message.receivers.push(me.name)
    if (channel !== 'one') return
    const enrolled = reference.views
      .describe(SESSION)
      .participants.filter(({ name }) => message.receivers.includes(name))
    check(enrolled.length <= 1, 'a message for one receiver goes to another only when the first has gone', what)
  }

  function checkNoGap(me: Participant, { lastId, owed }: Seen): void {
    for (const [token, id] of owed)
      check(id > lastId, 'no lost message', () => `${me.name} got id ${lastId} and missed message ${token}`)
  }

  async function listen(user: SimUser, me: Participant, channel: Channel, seen: Seen): Promise<void> {
    const lastBySender = new Map<string, number>()
    // Each loop must continue where the previous one stopped.
    while (!me.signal.aborted) {
      const messages = me.receive<Note>(channel)
      // Some loops are ended from outside, so that a message may be on its way at that moment.
      if (user.prng.chance(0.5)) void user.sleep(user.prng.scale(1, 200)).then(() => messages.return?.())
      for await (const message of messages) {
        const { id, from, body } = message
        checkArrival(me, channel, message)
        const inOrder = channel === 'one' || body.token > (lastBySender.get(from) ?? 0)
        check(inOrder, "a sender's messages keep their order", () => `${me.name} got ${body.token} late on ${channel}`)
        lastBySender.set(from, body.token)
        if (channel === 'all') {
          check(id > seen.lastId, 'receivers agree on the order', () => `${me.name} got id ${id} after ${seen.lastId}`)
          seen.lastId = id
          seen.tokens.add(body.token)
          seen.owed.delete(body.token)
          checkNoGap(me, seen)
        }
        if (user.prng.chance(0.1)) await user.sleep(user.prng.scale(1, 2000))
        if (user.prng.chance(0.1)) break
      }
    }
  }

  async function send(user: SimUser, me: Participant, channel: Channel): Promise<boolean> {
    const { prng } = user
    const padding = prng.chance(0.02) ? `${sent.size}🐦`.repeat(LIMITS.partLength / 2) : ''
    const message: Sent = { from: me.name, padding, refused: false, receivers: [] }
    const token = sent.set(sent.size + 1, Object.assign(message, { channel })).size
    const audience = channel === 'all' ? [...seenBy] : []
    const { timeout, signal } = user.waitOptions(true)
    const sending = me.send(channel, { token, padding }, { timeout, signal, echo: true })
    const outcome = await user.call(`send ${token} on ${channel}`, sending, ['REVOKED'])
    if (!outcome.ok) {
      message.refused = outcome.code !== 'OUTCOME_UNKNOWN'
      check(
        !message.refused || message.receivers.length === 0,
        'a refused message never arrives',
        () => `message ${token}`,
      )
      return false
    }
    message.id = outcome.value.id
    for (const [receiver, seen] of audience) {
      if (!seen.tokens.has(token)) seen.owed.set(token, message.id)
      checkNoGap(receiver, seen)
    }
    return true
  }

  return {
    protocols: { [SESSION]: PROTOCOL },
    mayRunTogether: (actions) => actions.length <= 1,
    checkSession: () => undefined,

    checkEntry() {
      const { views } = reference.messaging
      if (!views.qualitiesOf(SESSION, 'all')) return
      const channel = views.describeChannels(SESSION).find(({ name }) => name === 'all')
      for (const { name, unacknowledged } of channel?.receivers ?? []) {
        check(
          unacknowledged <= MAX_WINDOW,
          'the window bounds what is kept',
          () => `${name} is ${unacknowledged} behind`,
        )
      }
    },

    checkEnd() {
      if (!reference.messaging.views.qualitiesOf(SESSION, 'one')) return 0
      const views = reference.messaging.views.describeChannels(SESSION)
      const unclaimed = views.find(({ name }) => name === 'one')?.unclaimed ?? 0
      const missing = [...sent.values()].filter(
        ({ channel, id, receivers }) => channel === 'one' && id && receivers.length === 0,
      )
      check(
        missing.length <= unclaimed,
        'no lost message',
        () => `nobody got ${missing.length} messages, and ${unclaimed} are left`,
      )
      return views.reduce((sum, { retained }) => sum + retained, unclaimed)
    },

    async step(user) {
      const { prng, client } = user
      if (prng.chance(0.15)) await user.call('change a channel', client.setChannel(SESSION, 'all', prng.pick(CHANGES)))
      const enrolled = await user.call('enrol', client.enroll(SESSION, { name: `p${++enrolments}` }))
      if (!enrolled.ok) return false
      const me = enrolled.value
      const seen = getOrAdd(seenBy, me, () => ({
        lastId: 0,
        tokens: new Set<number>(),
        owed: new Map<number, number>(),
      }))
      const loops = (['all', 'one', 'lossy'] as const).map((channel) =>
        user.call(`${me.name} receives ${channel}`, listen(user, me, channel, seen), ['REVOKED']),
      )
      // An eviction must not move the tokens of a holder who has yet to hear of it.
      const speaking =
        prng.chance(0.3) && user.hold(SESSION, 'speak', me.action('speak'), { refusals: ['REVOKED', 'FORBIDDEN'] })
      const burst = Array.from({ length: prng.pick([1, 2, 4, 8]) }, () =>
        send(user, me, prng.pick(['all', 'all', 'one', 'lossy'])),
      )
      const [served] = await Promise.all([Promise.all(burst), speaking])
      const owed = [...seen.owed.keys()]
      while (!me.signal.aborted && owed.some((token) => seen.owed.has(token))) await user.sleep(50)
      while (!me.signal.aborted) await user.call(`${me.name} leaves`, me.leave())
      seenBy.delete(me)
      await Promise.all(loops)
      return served.includes(true)
    },
  }
}
