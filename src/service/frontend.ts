import type { PetrelError } from '../api/errors.js'
import type { ClientEvent } from '../machine/machine.js'

/**
 * A change that concerns every client of a node. Each kind includes the ones before it.
 *
 * - `revocation`: a token may have been revoked, so the front end must stop serving the callers that use it.
 * - `limits`: the cluster's limits, or its version, have changed.
 * - `resync`: the leader or the membership has changed, or a snapshot has skipped entries. Commands and events may have
 *   been lost, so clients must send their commands again.
 */
export type ClusterChange = 'revocation' | 'limits' | 'resync'

/**
 * What the client service needs from a front end, such as WebSocket or HTTP. The service calls these methods within the
 * replica's turn, where an error would stop the node, so they must not throw.
 */
export interface Frontend {
  /** How many of the node's connections the front end's clients are using. */
  readonly clientCount: number
  /** Whether any client may be waiting for an entry to be applied on this node. */
  hasClients(): boolean
  /** Receives every event that the machine addresses to a client. The front end ignores clients that it does not know. */
  onEvent(client: string, event: ClientEvent['event']): void
  onClusterChange(change: ClusterChange): void
  /**
   * Called when any subscription may have missed a change. A front end whose clients would wait for that change forever
   * must disconnect them. Session watchers that remain afterwards are failed by the service.
   */
  onSubscriptionsLost?(error: PetrelError): void
}
