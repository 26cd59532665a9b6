import type { Connection } from '@libp2p/interface'

/** Never throws. If the peer has just gone, Yamux fails to say goodbye, and only a second abort reaches the socket. */
export function hangUp(connection: Connection, reason: string): void {
  try {
    connection.abort(new Error(reason))
  } catch {
    connection.abort(new Error(reason))
  }
}
