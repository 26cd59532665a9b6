import type { Notice } from '../machine/machine.js'
import type { PetrelError } from '../wire/errors.js'
import type { WatchMessage } from '../wire/frames.js'

/** Serves the callers that have no connection to the gateway. It is called within the replica's turn, and must not throw. */
export interface SideDoor {
  /** Whether any of them may be waiting for an entry to be applied here. */
  attended(): boolean
  hear(client: string, event: Notice['event']): void
  /** Commands and notices may have been lost. */
  disrupted(): void
  /** A token may have been revoked. */
  dismissRevoked(): void
}

/** Watches a session without a connection to the gateway. */
export interface Spectator {
  see(message: WatchMessage): void
  /** The watch may have missed an event, so it must end with this error. */
  fail(error: PetrelError): void
}
