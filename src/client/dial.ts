import type { Tls } from './access.js'

export interface SocketEvents {
  opened(): void
  frame(text: string): void
  closed(reason: string): void
}

export interface Socket {
  send(frame: string): void
  /** No event follows. */
  close(): void
}

/** Opens a connection to a node. Events never arrive before it has returned. */
export type Dial = (endpoint: string, events: SocketEvents, tls?: Tls) => Socket
