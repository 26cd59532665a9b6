import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { decodeMessages, encodeMessages } from '#src/transport/encoding.js'
import { MESSAGE_TYPES } from '#src/transport/schemas.js'
import { MALFORMED_FRAMES, PEER_MESSAGES } from '../support/peer-messages.js'
import { twoMembers } from '../support/peers.js'

function refusalOf(frame) {
  try {
    decodeMessages(frame)
  } catch (error) {
    return error
  }
}

t.test('every type of message comes through whole, with fields that this version does not know', async (t) => {
  t.strictSame(new Set(PEER_MESSAGES.map(({ type }) => type)), new Set(MESSAGE_TYPES))
  const messages = [...PEER_MESSAGES, ...PEER_MESSAGES.map((message) => ({ ...message, novelty: [1] }))]
  t.strictSame(decodeMessages(encodeMessages(messages)), messages)
})

t.test('a frame is refused if any one part is missing or of the wrong kind', async (t) => {
  const unrefused = MALFORMED_FRAMES.filter(([, frame]) => refusalOf(frame)?.name !== 'Error')
  t.strictSame(
    unrefused.map(([what]) => what),
    [],
  )
})

t.test('a refusal names the field, and quotes nothing', async (t) => {
  t.equal(
    refusalOf('[{"type":"forward","commands":["a",{"secret":1}]}]\n').message,
    'a message of type forward has a bad commands.1',
  )
  t.equal(refusalOf('[secret]\n').message, 'a frame is not JSON')
})

t.test(
  'a malformed message closes its link, nothing of its frame is delivered, and the link opens again',
  async (t) => {
    const start = await twoMembers(t)
    const [one, two] = [await start(1), await start(2)]
    const good = { type: 'timeout-now', term: 1 }
    await eventually(() => one.events.length > 0 && two.events.length > 0)
    two.network.send(1, [good, { ...good, term: 'one' }])
    await eventually(() => one.events.length === 3 && two.events.length === 3)
    two.network.send(1, [{ ...good, term: 2 }])
    await eventually(() => one.received.length > 0)
    t.strictSame(one.events, ['opened 2', 'closed 2', 'opened 2'])
    t.strictSame(one.received, [[2, { ...good, term: 2 }]])
  },
)
