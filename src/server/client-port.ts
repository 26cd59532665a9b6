import { once } from 'node:events'
import { createServer, type IncomingMessage } from 'node:http'
import { WebSocket, WebSocketServer } from 'ws'
import type { ClientHandler, Gateway } from '../replica/gateway.js'
import { PetrelError } from '../wire/errors.js'
import { LIMITS } from '../wire/limits.js'
import { listenOn } from './ports.js'

const MESSAGE_TOO_BIG = 1009
/** A client that reads nothing is cut off here. It loses nothing, since it catches up from the state. */
const MAX_UNREAD_BYTES = 64 * 1024 * 1024
const KEEP_ALIVE_MS = 30_000

/** ws closes on an oversized frame before it reports the error, so this is the last moment to say why. */
class ClientWebSocket extends WebSocket {
  handler: ClientHandler | undefined

  override close(code?: number, reason?: string | Buffer): void {
    if (code === MESSAGE_TOO_BIG) {
      this.handler?.refuse(new PetrelError('LIMIT', `the frame is larger than ${LIMITS.frameBytes} bytes`))
    }
    super.close(code, reason)
  }
}

/** Serves the client protocol over WebSocket. Returns a function that closes the port and every connection. */
export async function serveClients(endpoint: string, gateway: Gateway): Promise<() => Promise<void>> {
  const server = createServer({ keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS }, (_request, response) => {
    response.writeHead(426, { 'content-type': 'text/plain', upgrade: 'websocket' })
    response.end('This is a Petrel node. It speaks WebSocket.\n')
  })
  const sockets = new WebSocketServer({ noServer: true, maxPayload: LIMITS.frameBytes, WebSocket: ClientWebSocket })
  server.on('upgrade', (request, socket, head) => {
    // Browsers send an Origin, and would let any web page drive a cluster on loopback.
    if (request.headers.origin === undefined) {
      return sockets.handleUpgrade(request, socket, head, (webSocket) => attach(webSocket, request, gateway))
    }
    socket.on('error', () => socket.destroy())
    socket.end('HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\nWeb pages may not connect.\n', () =>
      socket.destroy(),
    )
  })
  await listenOn(server, endpoint)
  return async () => {
    const closed = once(server.close(), 'close')
    for (const webSocket of sockets.clients) webSocket.terminate()
    server.closeAllConnections()
    await closed
  }
}

function attach(webSocket: ClientWebSocket, request: IncomingMessage, gateway: Gateway): void {
  const handler = gateway.accept({
    address: (request.socket.remoteAddress ?? '').replace(/^::ffff:(?=\d+\.)/, ''),
    send: (frame) => (webSocket.bufferedAmount > MAX_UNREAD_BYTES ? webSocket.terminate() : webSocket.send(frame)),
    close: () => webSocket.close(),
  })
  webSocket.handler = handler
  webSocket.on('message', (data, isBinary) => {
    if (isBinary) handler.refuse(new PetrelError('INVALID', 'a frame must be text'))
    else handler.frame((data as Buffer).toString())
  })
  webSocket.on('close', () => handler.closed())
  webSocket.on('error', () => handler.closed())
}
