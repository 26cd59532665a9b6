// The interface to a WebSocket, which Node, the browser and the simulator each implement.
import type { Tls } from './access.js'

export interface SocketEvents {
  opened(): void
  frame(text: string): void
  closed(reason: string): void
}

export interface Socket {
  /**
   * Whether the host's name is being looked up. A lookup has its own time limit, and does not count against the dial's.
   */
  readonly resolving?: boolean
  send(frame: string): void
  /** Closes the socket. No event is delivered after this call. */
  close(): void
}

/** Opens a connection to a node. No event is delivered before the function has returned. */
export interface Dial {
  (endpoint: string, events: SocketEvents, tls?: Tls): Socket
  /** Looks up the endpoint's name, so that a later dial need not wait for that. */
  prefetch?(endpoint: string): void
}
