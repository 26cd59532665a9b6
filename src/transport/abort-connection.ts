import type { Connection } from '@libp2p/interface'

/**
 * Aborts a connection without throwing. If the peer has just gone, Yamux throws as it tries to send its closing frame,
 * and only a second abort reaches the socket.
 */
export function abortConnection(connection: Connection, reason: string): void {
  try {
    connection.abort(new Error(reason))
  } catch {
    connection.abort(new Error(reason))
  }
}
