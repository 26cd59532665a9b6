import '#src/transport/polyfill.js'
import { noise } from '@chainsafe/libp2p-noise'
import { yamux } from '@chainsafe/libp2p-yamux'
import { privateKeyFromProtobuf } from '@libp2p/crypto/keys'
import { tcp } from '@libp2p/tcp'
import { multiaddr } from '@multiformats/multiaddr'
import { createLibp2p } from 'libp2p'
import { eventually } from '#chaos/process/child.js'
import { encodeFrame, FrameDecoder } from '#src/transport/framing.js'
import { parseAddress } from '#src/api/address.js'

/** A libp2p host with this key that sends whatever it is given. Returns a function that opens a stream to a node. */
export async function rawPeer(t, privateKey) {
  /** What the latest connection runs on: the bytes of `noise` go out as they are, and those of `yamux` are encrypted. */
  const beneath = {}
  const tapped = (factory, method, layer) => (components) => {
    const part = factory(components)
    const original = part[method].bind(part)
    part[method] = (carrier, ...rest) => original((beneath[layer] = carrier), ...rest)
    return part
  }
  const libp2p = await createLibp2p({
    privateKey: privateKeyFromProtobuf(privateKey),
    transports: [tcp()],
    connectionEncrypters: [tapped(noise(), 'secureOutbound', 'noise')],
    streamMuxers: [tapped(yamux(), 'createStreamMuxer', 'yamux')],
    connectionMonitor: { enabled: false },
  })
  t.teardown(() => libp2p.stop())

  async function open({ peer }) {
    const { host, port } = parseAddress(peer)
    const connection = await libp2p.dial(multiaddr(`/ip4/${host}/tcp/${port}`), { force: true })
    const stream = await connection.newStream('/petrel/raft')
    const carriers = { ...beneath, stream }
    const decoder = new FrameDecoder()
    const line = {
      heard: [],
      isClosed: () => stream.status !== 'open',
      hangUp: () => connection.abort(new Error('done')),
      send: (bytes, layer = 'stream') => void (line.isClosed() || carriers[layer].send(bytes)),
      sendFrame: (text) => line.send(encodeFrame(text)),
      /** The node's first frame, or undefined if it hangs up without one. */
      async verdict() {
        await eventually(() => line.heard.length > 0 || line.isClosed())
        return line.heard[0] && JSON.parse(line.heard[0])
      },
    }
    stream.addEventListener('message', ({ data }) => line.heard.push(...decoder.push(data.subarray())))
    return line
  }
  // A node turns away a host that connects too often.
  return (node) => eventually(() => open(node).catch(() => undefined))
}
