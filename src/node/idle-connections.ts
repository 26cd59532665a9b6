import { readFileSync } from 'node:fs'
import type { IncomingMessage, RequestListener } from 'node:http'
import type { Socket } from 'node:net'
import { LIMITS } from '../api/limits.js'

/**
 * How long an HTTP connection may be idle. A call that is sent while the node closes its connection fails, so this is
 * longer than the quarter of a TTL between two renewals, and longer than proxies keep their own idle connections.
 */
export const IDLE_MS = LIMITS.maxTtlMs / 3

/** A connection with more unanswered requests than this is closed. */
const MOST_PIPELINED = 16

/** Returns how many files and sockets this process may have open, or Infinity if the system does not say. */
export function openFileLimit(): number {
  try {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'utf8'))?.[1] ?? Infinity)
  } catch {
    return Infinity
  }
}

/** Tracks the HTTP connections that have no call in progress, so that they can be closed to make room for new ones. */
export class IdleConnections {
  /** The connection that has been idle for longest is first. */
  private readonly idle = new Set<Socket>()
  private readonly unanswered = new WeakMap<Socket, number>()

  /** Wraps the server's listener, and counts the unanswered calls of each connection. */
  track(serve: RequestListener): RequestListener {
    return (request, response) => {
      const { socket } = request
      if (!this.unanswered.has(socket)) socket.once('close', () => this.idle.delete(socket))
      this.markBusy(request)
      // Node reads on while answers pile up, so a caller that sends calls and reads nothing could fill the memory.
      if (this.count(socket, 1) > MOST_PIPELINED) return void socket.destroy()
      response.once('finish', () => this.count(socket, -1) === 0 && !socket.destroyed && this.idle.add(socket))
      serve(request, response)
    }
  }

  markBusy({ socket }: IncomingMessage): void {
    this.idle.delete(socket)
  }

  /** Closes the connection that has been idle for longest. Returns false if none is idle. */
  closeOldest(): boolean {
    const [oldest] = this.idle
    if (!oldest) return false
    this.idle.delete(oldest.destroy())
    return true
  }

  private count(socket: Socket, change: number): number {
    const count = (this.unanswered.get(socket) ?? 0) + change
    this.unanswered.set(socket, count)
    return count
  }
}
