import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { encodeFrame, FrameDecoder } from '#src/transport/framing.js'
import { generateNodeKey } from '#src/transport/keys.js'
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
