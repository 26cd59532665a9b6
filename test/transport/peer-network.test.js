import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { freePorts } from '#chaos/process/cluster.js'
import { encodeFrame, FrameDecoder } from '#src/transport/framing.js'
import { generateNodeKey } from '#src/transport/keys.js'
import { PeerNetwork } from '#src/transport/peer-network.js'

async function twoMembers(t) {
  const firstPort = await freePorts(2)
  const keys = [await generateNodeKey(), await generateNodeKey()]
  const members = keys.map(({ key }, at) => ({ id: at + 1, name: `n${at + 1}`, key }))
  const addressOf = ({ id }) => ({ host: '127.0.0.1', port: firstPort + id - 1 })
  return async function start(id, { privateKey = keys[id - 1].privateKey, cluster = 'c' } = {}) {
    const peer = { events: [], received: [], warnings: [] }
    const logger = { info() {}, warn: ({ reason }) => peer.warnings.push(reason) }
    peer.network = await PeerNetwork.start({ id, cluster, privateKey, listen: addressOf({ id }), addressOf, logger })
    t.teardown(() => peer.network.stop())
    peer.network.listen({
      received: (from, messages) => peer.received.push(...messages.map((message) => [from, message])),
      linkOpened: (other) => peer.events.push(`opened ${other}`),
      linkClosed: (other) => peer.events.push(`closed ${other}`),
    })
    peer.network.setMembers(members)
    return peer
  }
}

t.test('members exchange messages in order, notice a stop, and dial again', async (t) => {
  const start = await twoMembers(t)
  const [one, two] = [await start(1), await start(2)]
  await eventually(() => one.events.length > 0 && two.events.length > 0)
  const messages = ['\ud800 é', 'x'.repeat(3_000_000), 'last']
  for (const message of messages) one.network.send(2, [message])
  two.network.send(1, ['back'])
  await eventually(() => two.received.length === 3 && one.received.length === 1)
  t.ok(two.received.every(([from, message], at) => from === 1 && message === messages[at]))
  t.same(one.received, [[2, 'back']])

  await two.network.stop()
  await start(2)
  await eventually(() => one.events.length === 3)
  t.same(one.events, ['opened 2', 'closed 2', 'opened 2'])
})

const STRANGERS = {
  'a dialler with an unknown key': async () => [{ privateKey: (await generateNodeKey()).privateKey }, {}],
  'a listener with an unknown key': async () => [{}, { privateKey: (await generateNodeKey()).privateKey }],
  'a known key from another cluster': async () => [{ cluster: 'other' }, {}],
}
for (const [stranger, optionsOf] of Object.entries(STRANGERS)) {
  t.test(`${stranger} gets no link`, async (t) => {
    const start = await twoMembers(t)
    const [diallerOptions, listenerOptions] = await optionsOf()
    const listener = await start(2, listenerOptions)
    const dialler = await start(1, diallerOptions)
    await eventually(() => dialler.warnings.length > 0 || dialler.events.length > 0)
    t.strictSame([dialler.events, listener.events], [[], []])
  })
}

t.test('frames are whole however the bytes are cut, and one past the limit is refused by its header', async (t) => {
  const frames = [[], ['é'], { a: 'x'.repeat(50) }]
  const bytes = Buffer.concat(frames.map(encodeFrame))
  for (const size of [1, 3, 7, bytes.length]) {
    const decoder = new FrameDecoder()
    const decoded = []
    for (let at = 0; at < bytes.length; at += size) decoded.push(...decoder.push(bytes.subarray(at, at + size)))
    t.strictSame(decoded, frames)
  }
  t.throws(() => new FrameDecoder().push(Buffer.from([255, 0, 0, 0])), /over the limit/)
})
