import { once } from 'node:events'
import http, { IncomingMessage, type RequestListener } from 'node:http'
import https from 'node:https'
import type { Socket } from 'node:net'
import { WebSocket, WebSocketServer } from 'ws'
import type { ClientHandler, Gateway } from '../replica/gateway.js'
import { PetrelError } from '../wire/errors.js'
import { LIMITS } from '../wire/limits.js'
import type { NodeParts } from './http/node-parts.js'
import { addressOf, checkPage, httpService } from './http/service.js'
import { listenOn } from './ports.js'

const MESSAGE_TOO_BIG = 1009
/** A client that reads nothing is cut off here. It loses nothing, since it catches up from the state. */
const MAX_UNREAD_BYTES = 64 * 1024 * 1024
const KEEP_ALIVE_MS = 30_000
/** For each of the TLS handshake, the HTTP headers and the hello. */
const GREETING_MS = 20_000
/** For an HTTP request to arrive whole. */
const REQUEST_MS = 30_000
const SPARE_SOCKETS = 1024
const MOST_PIPELINED = 16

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

/** Node takes any offer of another protocol for an upgrade, and some HTTP clients always offer h2c. */
class Request extends IncomingMessage {
  declare private offered: boolean

  get upgrade(): boolean {
    return this.offered && (this.method === 'CONNECT' || this.headers.upgrade?.toLowerCase() === 'websocket')
  }

  set upgrade(offered: boolean) {
    this.offered = offered
  }
}

/** Node reads on while answers pile up, so a caller that sends calls and reads nothing could fill the memory. */
function bounded(serve: RequestListener): RequestListener {
  const unanswered = new WeakMap<Socket, number>()
  return (request, response) => {
    const { socket } = request
    const count = (change: number): number =>
      unanswered.set(socket, (unanswered.get(socket) ?? 0) + change).get(socket) ?? 0
    if (count(1) > MOST_PIPELINED) return void socket.destroy()
    response.once('finish', () => count(-1))
    serve(request, response)
  }
}

/** Serves WebSocket and HTTP on the client port. Returns a function that closes the port and every connection. */
export async function serveClients(node: NodeParts): Promise<() => Promise<void>> {
  const { config, replica, gateway, certificate } = node
  const closing = new AbortController()
  const options = {
    IncomingMessage: Request,
    keepAlive: true,
    keepAliveInitialDelay: KEEP_ALIVE_MS,
    headersTimeout: GREETING_MS,
    requestTimeout: REQUEST_MS,
  }
  const secure = certificate && https.createServer({ ...options, ...certificate.pair, handshakeTimeout: GREETING_MS })
  const server = (secure ?? http.createServer(options)).on('request', bounded(httpService(node)))
  const open = new Set<Socket>()
  server.on('connection', (socket: Socket) => {
    // Each client may have a standby, and those past the limit need a socket on which to be told so.
    if (open.size >= 2 * replica.machine.settings.limits.connections + SPARE_SOCKETS) return socket.destroy()
    open.add(socket.once('close', () => open.delete(socket)))
  })
  const sockets = new WebSocketServer({ noServer: true, maxPayload: LIMITS.frameBytes, WebSocket: ClientWebSocket })
  server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    const refusal = checkPage(node, request)
    if (!refusal) return sockets.handleUpgrade(request, socket, head, (upgraded) => attach(upgraded, request, gateway))
    socket.on('error', () => socket.destroy())
    socket.end(`HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n${refusal.message}\n`, () => socket.destroy())
  })
  await listenOn(server, config.listen.endpoint)
  void certificate?.follow((pair) => secure?.setSecureContext(pair), closing.signal)
  return async () => {
    closing.abort()
    const closed = once(server.close(), 'close')
    for (const socket of open) socket.destroy()
    await closed
  }
}

function attach(webSocket: ClientWebSocket, request: IncomingMessage, gateway: Gateway): void {
  const handler = gateway.accept({
    address: addressOf(request),
    send: (frame) => (webSocket.bufferedAmount > MAX_UNREAD_BYTES ? webSocket.terminate() : webSocket.send(frame)),
    close: () => webSocket.close(),
  })
  webSocket.handler = handler
  webSocket.on('message', (data, isBinary) => {
    if (isBinary) handler.refuse(new PetrelError('INVALID', 'a frame must be text'))
    else handler.frame((data as Buffer).toString())
  })
  const deadline = setTimeout(() => handler.isAdmitted() || webSocket.terminate(), GREETING_MS).unref()
  webSocket.on('close', () => {
    clearTimeout(deadline)
    handler.closed()
  })
  webSocket.on('error', () => handler.closed())
}
