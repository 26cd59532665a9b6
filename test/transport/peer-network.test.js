import { Socket } from 'node:net'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { abortConnection } from '#src/transport/abort-connection.js'
import { decodeMessages, encodeMessages } from '#src/transport/encoding.js'
import { encodeFrame, FrameDecoder } from '#src/transport/framing.js'
import { generateNodeKey } from '#src/transport/keys.js'
import { append } from '../support/peer-messages.js'
import { twoMembers } from '../support/peers.js'

const STRANGERS = {
  'a dialler with an unknown key': async () => [{ privateKey: (await generateNodeKey()).privateKey }, {}],
  'a listener with an unknown key': async () => [{}, { privateKey: (await generateNodeKey()).privateKey }],
  'a known key from another cluster': async () => [{ cluster: 'other' }, {}],
}
for (const [stranger, optionsOf] of Object.entries(STRANGERS)) {
  t.test(`${stranger} gets no link`, async (t) => {
    const start = await twoMembers(t)
    const [diallerOptions, listenerOptions] = await optionsOf()
    const listener = await start(1, listenerOptions)
    const dialler = await start(2, diallerOptions)
    await eventually(() => dialler.warnings.length > 0 || dialler.events.length > 0)
    t.strictSame([dialler.events, listener.events], [[], []])
  })
}

t.test('frames are whole however the bytes are cut, and one past the limit is refused by its header', async (t) => {
  const frames = ['', 'é', 'x'.repeat(50)]
  const bytes = Buffer.concat(frames.map(encodeFrame))
  for (const size of [1, 3, 7, bytes.length]) {
    const decoder = new FrameDecoder()
    const decoded = []
    for (let at = 0; at < bytes.length; at += size) decoded.push(...decoder.push(bytes.subarray(at, at + size)))
    t.strictSame(decoded, frames)
  }
  t.throws(() => [...new FrameDecoder().push(Buffer.from([255, 0, 0, 0]))], /over the limit/)
})

t.test('the data of entries travels unquoted, and comes back whole', async (t) => {
  const messages = [append('["é"]', '', 'a\n😀'), { type: 'forward', commands: ['\n'] }, append(), append('7')]
  t.match(encodeMessages(messages), '["é"]')
  t.strictSame(decodeMessages(encodeMessages(messages)), messages)
})

t.test('a small message is one packet with no answer, and the window still lets any amount through', async (t) => {
  const start = await twoMembers(t)
  const [two, one] = [await start(2), await start(1)]
  await eventually(() => one.events.length > 0 && two.events.length > 0)
  async function deliver(count, data) {
    const total = two.received.length + count
    for (let sent = 0; sent < count; sent++) one.network.send(2, [append(data)])
    await eventually(() => two.received.length === total)
  }
  const writes = t.capture(Socket.prototype, 'write', Socket.prototype.write)
  const errors = t.capture(globalThis, 'RangeError', RangeError)
  for (let round = 0; round < 10; round++) await deliver(10, 'x')
  // The slack is for the links' own pulses.
  const packets = writes().length
  t.ok(packets >= 100 && packets < 150, `${packets} packets`)
  t.equal(errors().length, 0)
  for (let round = 0; round < 8; round++) await deliver(3, 'x'.repeat(1024 * 1024))
})

t.test('hanging up on a peer that has just gone throws nothing, and closes the socket', async (t) => {
  const start = await twoMembers(t)
  const [, two] = [await start(1), await start(2)]
  await eventually(() => two.events.length > 0)
  const [connection] = two.network.libp2p.getConnections()
  // As libp2p leaves it until it has told the muxer.
  connection.muxer.maConn.writeStatus = 'closed'
  t.doesNotThrow(() => abortConnection(connection, 'over'))
  t.equal(connection.maConn.status, 'aborted')
})
