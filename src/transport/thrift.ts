// Left to itself, libp2p spends four packets and a thrown error on each small message. These take that to one packet.
// They reach past its interfaces, so package.json pins the versions of Noise and Yamux, and a test counts the packets.
import { noise } from '@chainsafe/libp2p-noise'
import type { ConnectionEncrypter, MessageStream, SecuredConnection, Stream } from '@libp2p/interface'

/** Far below the stream's window, so that the sender never runs out while it is owed less than this. */
const CREDIT_BYTES = 256 * 1024
const LENGTH_BYTES = 2

interface NoiseStream {
  decoder: { lengthDecoder(buffered: { length: number; getUint16(offset: number): number }): number }
}

interface YamuxStream {
  /** Keeps window updates back, and nothing else. */
  sendPause(): void
  /** Sends one update for all that has arrived. */
  sendResume(): void
}

/** Noise hands down a message as a length and the pieces of its text, and TCP would write each piece by itself. */
function joinWrites(plain: MessageStream): MessageStream {
  const send = plain.send.bind(plain)
  plain.send = (data) => send(data.subarray())
  return plain
}

/** Noise finds the end of its input by throwing. A length that is not yet there does the same. */
function decodeWithoutThrowing(secured: SecuredConnection): SecuredConnection {
  const { decoder } = secured.connection as unknown as NoiseStream
  decoder.lengthDecoder = (buffered) => (buffered.length < LENGTH_BYTES ? 1 : buffered.getUint16(0))
  return secured
}

export function thriftyNoise(components: Parameters<ReturnType<typeof noise>>[0]): ConnectionEncrypter {
  const encrypter: ConnectionEncrypter = noise()(components)
  for (const method of ['secureInbound', 'secureOutbound'] as const) {
    const secure = encrypter[method].bind(encrypter)
    encrypter[method] = (plain, options) => secure(joinWrites(plain), options).then(decodeWithoutThrowing)
  }
  return encrypter
}

/** Yamux answers every frame with a window update. This has it send one for many. */
export function creditInBulk(stream: Stream): void {
  const yamux = stream as unknown as YamuxStream
  let owed = Infinity
  stream.addEventListener('message', ({ data }) => {
    owed += data.byteLength
    if (owed < CREDIT_BYTES || stream.status !== 'open') return
    owed = 0
    yamux.sendResume()
    yamux.sendPause()
  })
}
