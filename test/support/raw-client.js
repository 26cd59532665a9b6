import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { connect } from 'node:net'
import { WebSocket } from 'ws'
import { parseAddress } from '#src/api/address.js'

export const helloOf = (client) => ({ type: 'hello', version: 1, client: client.padEnd(16, '-') })

export const UPGRADE = Buffer.from(
  [
    'GET / HTTP/1.1',
    'Host: 127.0.0.1',
    'Connection: Upgrade',
    'Upgrade: websocket',
    'Sec-WebSocket-Version: 13',
    `Sec-WebSocket-Key: ${'A'.repeat(22)}==`,
    '\r\n',
  ].join('\r\n'),
)

/** A WebSocket frame as a client sends it, with a mask of zeros. `first` holds its flags and opcode. */
export function webSocketFrame(payload, { first = 0x81, masked = true, length = payload.length } = {}) {
  const mask = masked ? 0x80 : 0
  const long = Buffer.alloc(8)
  long.writeBigUInt64BE(BigInt(length))
  const size =
    length < 126 ? [mask | length] : length < 2 ** 16 ? [mask | 126, ...long.subarray(6)] : [mask | 127, ...long]
  return Buffer.concat([Buffer.of(first, ...size), Buffer.alloc(masked ? 4 : 0), payload])
}

/** Sends the bytes and an end, and resolves to all that came back once the node has hung up. */
export function sendBytes(address, bytes) {
  const socket = connect(parseAddress(address))
  let heard = ''
  socket.on('data', (chunk) => (heard += chunk.toString('latin1'))).on('error', () => undefined)
  socket.end(bytes)
  return new Promise((resolve) => socket.on('close', () => resolve(heard)))
}

/** A connection without the library. */
export class RawClient {
  closed = false
  #heard = []
  #onChange = () => undefined

  static async open(endpoint) {
    const client = new RawClient()
    client.socket = new WebSocket(`ws://${endpoint}`)
    client.socket.on('message', (data) => client.#onChange(client.#heard.push(...JSON.parse(data))))
    client.socket.on('close', () => client.#onChange((client.closed = true)))
    await once(client.socket, 'open')
    return client
  }

  /** A node that lags tells a client of its earlier connections' calls too, so by default each has a new key. */
  static async admitted(endpoint, name = randomUUID()) {
    const client = await RawClient.open(endpoint)
    await client.ask([helloOf(name)], 'cluster')
    return client
  }

  /** Sends a frame, as messages or as bytes. */
  send(frame) {
    this.socket.send(Buffer.isBuffer(frame) ? frame : JSON.stringify(frame), { binary: false })
  }

  /** Resolves to the next message of this type, or to undefined if the node hangs up first. */
  async ask(frame, type) {
    this.#heard = []
    this.send(frame)
    for (;;) {
      const message = this.#heard.find((heard) => heard.type === type)
      if (message || this.closed) return message
      await new Promise((resolve) => (this.#onChange = resolve))
    }
  }

  close() {
    this.socket.terminate()
  }
}
