// Serves a node's client port: it accepts sockets, and hands each to the HTTP front end or to the WebSocket gateway.
import { once } from 'node:events'
import http, { IncomingMessage } from 'node:http'
import https from 'node:https'
import { createServer, type Server, type Socket } from 'node:net'
import { WebSocket, WebSocketServer } from 'ws'
import type { Address } from '../api/address.js'
import { PetrelError } from '../api/errors.js'
import { LIMITS } from '../api/limits.js'
import type { NodeComponents } from '../frontends/http/node-components.js'
import { addressOf, checkOrigin, httpService } from '../frontends/http/server.js'
import type { ClientHandler, Gateway } from '../frontends/websocket/gateway.js'
import type { ClientMemory } from '../service/client-memory.js'
import type { AcceptPriority } from './accept-priority.js'
import { IDLE_MS, IdleConnections, openFileLimit } from './idle-connections.js'
import { listenOn } from './listen.js'
import { meteredResponse, meterInput, meterOutput } from './socket-memory.js'
import type { Certificate } from './tls.js'

const MESSAGE_TOO_BIG = 1009
/** A connection is not read until the pacer starts its handshake. */
const SOCKET_OPTIONS = { pauseOnConnect: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000 }
/** The time allowed for each of the TLS handshake, the HTTP headers and the hello. */
const HANDSHAKE_TIMEOUT_MS = 20_000
/** The time allowed for a whole HTTP request to arrive. */
const REQUEST_MS = 30_000
const SPARE_SOCKETS = 1024
/** A URL may hold three names, and percent-encoding makes each up to 9 KiB long. Node's default is 16 KiB. */
const HEADER_BYTES = 32 * 1024

/**
 * Tells a client that its frame was too large. The ws library closes the socket before it reports that error, so
 * `close` is the last moment to send the reason.
 */
class ClientWebSocket extends WebSocket {
  handler: ClientHandler | undefined

  override close(code?: number, reason?: string | Buffer): void {
    if (code === MESSAGE_TOO_BIG) {
      this.handler?.refuse(new PetrelError('LIMIT', `the frame is larger than ${LIMITS.frameBytes} bytes`))
    }
    super.close(code, reason)
  }
}

/**
 * A request that counts as an upgrade only for WebSocket or CONNECT. Node takes any offer of another protocol for an
 * upgrade, and some HTTP clients always offer h2c.
 */
class Request extends IncomingMessage {
  declare private offered: boolean

  get upgrade(): boolean {
    return this.offered && (this.method === 'CONNECT' || this.headers.upgrade?.toLowerCase() === 'websocket')
  }

  set upgrade(offered: boolean) {
    this.offered = offered
  }
}

export interface ClientPort {
  /** Listens on one more IP address. */
  listen(address: Address): Promise<void>
  /** Closes the port and every connection. */
  close(): Promise<void>
}

/** Serves WebSocket and HTTP to the connections that come to any of the addresses that it is told to listen on. */
export function serveClients(
  node: NodeComponents & { certificate: Certificate | undefined },
  gateway: Gateway,
  priority: AcceptPriority,
): ClientPort {
  const { service, certificate } = node
  const closing = new AbortController()
  const options = {
    IncomingMessage: Request,
    ServerResponse: meteredResponse<Request>(service.memory),
    headersTimeout: HANDSHAKE_TIMEOUT_MS,
    requestTimeout: REQUEST_MS,
    keepAliveTimeout: IDLE_MS,
    maxHeaderSize: HEADER_BYTES,
  }
  const idle = new IdleConnections()
  const secure =
    certificate && https.createServer({ ...options, ...certificate.pair, handshakeTimeout: HANDSHAKE_TIMEOUT_MS })
  const server = (secure ?? http.createServer(options)).on('request', idle.track(httpService(node)))
  // This server is handed its connections and never listens, but Node enforces its timeouts only after this event.
  server.emit('listening')
  const webSockets = new WebSocketServer({
    noServer: true,
    maxPayload: LIMITS.frameBytes,
    autoPong: false,
    WebSocket: ClientWebSocket,
  })
  server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    idle.markBusy(request)
    socket.on('error', () => socket.destroy())
    gateway.pacer.run('upgrade', () => {
      const refusal = checkOrigin(node, request)
      if (!refusal)
        return webSockets.handleUpgrade(request, socket, head, (ready) =>
          attach(ready, request, gateway, service.memory),
        )
      socket.end(`HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n${refusal.message}\n`, () => socket.destroy())
    })
  })
  void certificate?.watch((pair) => secure?.setSecureContext(pair), closing.signal)

  const open = new Set<Socket>()
  // Idle connections must leave file descriptors for the disk and for the other nodes.
  const mostWithIdle = openFileLimit() / 2
  const accept = (socket: Socket): void => {
    priority.noteAccepted()
    // Each client may have a standby connection too, and a client past the limit needs a socket on which to be refused.
    const isFull = open.size >= 2 * service.connectionLimit + SPARE_SOCKETS
    const madeRoom = (isFull || open.size >= mostWithIdle) && idle.closeOldest()
    if (isFull && !madeRoom) return void socket.destroy()
    open.add(socket.once('close', () => open.delete(socket)).on('error', () => socket.destroy()))
    gateway.pacer.run('accept', () => {
      if (socket.destroyed) return
      server.emit('connection', socket)
      if (!secure) socket.resume()
    })
  }
  const listeners: Server[] = []
  return {
    listen(address) {
      // As in Node's own servers, only plain HTTP answers a caller that has closed its half of the connection.
      const listener = createServer({ ...SOCKET_OPTIONS, allowHalfOpen: !secure }, accept)
      listeners.push(listener)
      return listenOn(listener, address)
    },
    async close() {
      closing.abort()
      const closed = listeners.map((listener) => once(listener.close(), 'close'))
      server.close()
      for (const socket of open) socket.destroy()
      await Promise.all(closed)
    },
  }
}

function attach(webSocket: ClientWebSocket, request: IncomingMessage, gateway: Gateway, memory: ClientMemory): void {
  const handler = gateway.accept({
    address: addressOf(request),
    send: meterOutput(webSocket, memory, () => handler.sent()),
    unsentBytes: () => webSocket.bufferedAmount,
    close: () => webSocket.close(),
  })
  meterInput(webSocket, request.socket, memory)
  // Pongs would pile up for a client that pings and does not read. The WebSocket protocol allows leaving some out.
  webSocket.on('ping', (payload) => webSocket.bufferedAmount === 0 && webSocket.pong(payload))
  webSocket.handler = handler
  webSocket.on('message', (data, isBinary) => {
    if (isBinary) handler.refuse(new PetrelError('INVALID', 'a frame must be text'))
    else handler.frame((data as Buffer).toString())
  })
  const deadline = setTimeout(() => handler.isAdmitted() || webSocket.terminate(), HANDSHAKE_TIMEOUT_MS).unref()
  webSocket.on('close', () => {
    clearTimeout(deadline)
    handler.closed()
  })
  webSocket.on('error', () => handler.closed())
}
