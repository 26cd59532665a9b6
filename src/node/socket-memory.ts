// Charges what the client port's sockets hold, in both directions, to the node's memory for clients.
import { type IncomingMessage, ServerResponse } from 'node:http'
import type { Socket } from 'node:net'
import type { WebSocket } from 'ws'
import { type Account, CHUNK_BYTES, type ClientMemory } from '../service/client-memory.js'

/** A client with more unsent output than this is disconnected, however much memory is free. */
const MAX_UNSENT_BYTES = 64 * 1024 * 1024
/** Every connection may hold this much of an unfinished message without being charged. */
const FREE_INPUT_BYTES = 4096

/** Returns the length of a client's WebSocket frame: the payload, a header that grows with the payload, and a mask. */
const frameBytesOf = ({ length }: Buffer): number => length + (length < 126 ? 6 : length < 2 ** 16 ? 8 : 14)

/** Returns the function with which to send on the socket. `onSent` is called when a frame that had to wait has gone. */
export function meterOutput(webSocket: WebSocket, memory: ClientMemory, onSent: () => void): (frame: string) => void {
  const cutOff = (): void => {
    account.close()
    webSocket.terminate()
  }
  const account = memory.open('buffer', cutOff)
  webSocket.once('close', () => account.close())
  return (frame) => {
    if (webSocket.bufferedAmount > MAX_UNSENT_BYTES) return cutOff()
    let bytes = 0
    webSocket.send(frame, (error) => {
      if (bytes === 0 || error) return
      account.remove(bytes)
      account.progress()
      onSent()
    })
    // The system usually takes a frame at once, and then the node holds nothing that needs a charge.
    if (webSocket.bufferedAmount > 0) account.add((bytes = CHUNK_BYTES + frame.length))
  }
}

/**
 * Charges for unfinished incoming messages. The ws library does not say how much of one it holds, so this function
 * counts the bytes that have arrived and have not been passed on.
 */
export function meterInput(webSocket: WebSocket, socket: Socket, memory: ClientMemory): void {
  const account = memory.open('buffer', () => {
    account.close()
    webSocket.terminate()
  })
  let [held, passedOn, hasFinishedMessage] = [0, 0, false]
  const onFrame = (payload: Buffer): void => void (passedOn += frameBytesOf(payload))
  webSocket.on('ping', onFrame).on('pong', onFrame)
  webSocket.on('message', (payload: Buffer) => {
    onFrame(payload)
    hasFinishedMessage = true
  })
  // This listener runs after that of ws, which has by then emitted every message that the chunk finishes.
  socket.on('data', ({ length }: Buffer) => {
    held = Math.max(0, held + length - passedOn)
    if (hasFinishedMessage) held = Math.min(held, length)
    else if (passedOn === 0) held += CHUNK_BYTES
    const change = (held > FREE_INPUT_BYTES ? held : 0) - account.bytes
    if (hasFinishedMessage) account.progress()
    if (change > 0) account.add(change)
    else if (change < 0) account.remove(-change)
    passedOn = 0
    hasFinishedMessage = false
  })
  webSocket.once('close', () => account.close())
}

type Written = (error?: Error | null) => void

/** Returns a class of HTTP responses that charge for their unsent bytes, be they answers, event streams or backups. */
export function meteredResponse<Request extends IncomingMessage>(memory: ClientMemory): typeof ServerResponse<Request> {
  return class extends ServerResponse<Request> {
    #account: Account | undefined

    override write(chunk: string | Uint8Array, encoding?: BufferEncoding | Written, written?: Written): boolean {
      const [charset, callback] = typeof encoding === 'function' ? [undefined, encoding] : [encoding, written]
      const bytes = CHUNK_BYTES + chunk.length
      const hasRoom = super.write(chunk, charset ?? 'utf8', (error) => {
        this.#account?.remove(bytes)
        this.#account?.progress()
        callback?.(error)
      })
      this.#charge(bytes)
      return hasRoom
    }

    override end(...args: unknown[]): this {
      super.end(...(args as Parameters<ServerResponse['end']>))
      const [chunk] = args
      const isHeld = (typeof chunk === 'string' || chunk instanceof Uint8Array) && this.writableLength > 0
      if (isHeld) this.#charge(CHUNK_BYTES + chunk.length)
      return this
    }

    #charge(bytes: number): void {
      // The request's socket is used, because a response has none while it waits behind an earlier answer on the same
      // connection.
      const { socket } = this.req
      if (socket.destroyed) return
      if (!this.#account) {
        const close = (): void => {
          socket.off('close', close)
          this.#account?.close()
        }
        this.#account = memory.open('buffer', () => {
          close()
          socket.destroy()
        })
        socket.once('close', close)
        this.once('finish', close)
      }
      this.#account.add(bytes)
    }
  }
}
