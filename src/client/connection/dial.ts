import type { Tls } from './access.js'

export interface SocketEvents {
  opened(): void
  frame(text: string): void
  closed(reason: string): void
}

export interface Socket {
  /** The host's name is being looked up, which does not count against the dial's time limit. It has its own. */
  readonly resolving?: boolean
  send(frame: string): void
  /** No event follows. */
  close(): void
}

/** Opens a connection to a node. Events never arrive before it has returned. */
export interface Dial {
  (endpoint: string, events: SocketEvents, tls?: Tls): Socket
  /** Looks up the endpoint's name, so that a later dial need not wait for that. */
  prefetch?(endpoint: string): void
}
