import type { PetrelError } from '../api/errors.js'
import type { WatchMessage } from '../api/frames.js'
import type { ClientEvent } from '../machine/machine.js'

/**
 * Receives the replica's events for a front end whose callers have no gateway connection, such as HTTP. The methods are
 * called within the replica's turn, so they must not throw.
 */
export interface FrontendListener {
  /** Whether any caller may be waiting for an entry to be applied on this node. */
  hasClients(): boolean
  onEvent(client: string, event: ClientEvent['event']): void
  /** Called when commands and events may have been lost, as after a change of leader. */
  onResync(): void
  /** Called when a token may have been revoked, so that the front end ends the requests that use it. */
  closeRevoked(): void
}

/** Watches a session without a gateway connection, as an HTTP event stream does. */
export interface SessionWatcher {
  see(message: WatchMessage): void
  /** The watch may have missed an event, so it must end with this error. */
  fail(error: PetrelError): void
}
