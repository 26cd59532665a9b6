// Patches to libp2p, which otherwise spends four packets and a thrown error on each small message. With the patches, a
// message takes one packet. They use libp2p's internals, so package.json pins the versions of Noise and Yamux, and a
// test counts the packets.
import { noise } from '@chainsafe/libp2p-noise'
import type { ConnectionEncrypter, MessageStream, SecuredConnection, Stream } from '@libp2p/interface'

/** A window update is sent after this many bytes. That is far below the stream's window, so no sender waits for it. */
const CREDIT_BYTES = 256 * 1024
const LENGTH_BYTES = 2

interface NoiseStream {
  decoder: { lengthDecoder(buffered: { length: number; getUint16(offset: number): number }): number }
}

interface YamuxStream {
  /** Holds back window updates. The stream goes on delivering data. */
  sendPause(): void
  /** Sends one window update for all the data that has arrived. */
  sendResume(): void
}

/**
 * Joins each Noise message into one write. Noise passes the length and the body separately, and TCP would send each.
 */
function joinWrites(plain: MessageStream): MessageStream {
  const send = plain.send.bind(plain)
  plain.send = (data) => send(data.subarray())
  return plain
}

/**
 * Noise detects an incomplete length prefix by catching an error, which is slow. This decoder reports a length of 1
 * instead, so that Noise waits for more input in the same way.
 */
function decodeWithoutThrowing(secured: SecuredConnection): SecuredConnection {
  const { decoder } = secured.connection as unknown as NoiseStream
  decoder.lengthDecoder = (buffered) => (buffered.length < LENGTH_BYTES ? 1 : buffered.getUint16(0))
  return secured
}

export function coalescingNoise(components: Parameters<ReturnType<typeof noise>>[0]): ConnectionEncrypter {
  const encrypter: ConnectionEncrypter = noise()(components)
  for (const method of ['secureInbound', 'secureOutbound'] as const) {
    const secure = encrypter[method].bind(encrypter)
    encrypter[method] = (plain, options) => secure(joinWrites(plain), options).then(decodeWithoutThrowing)
  }
  return encrypter
}

/** Makes Yamux send one window update for many frames. By default it answers every frame with one. */
export function batchWindowUpdates(stream: Stream): void {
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
