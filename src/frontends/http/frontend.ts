import { GrantAges } from '../../api/grant-age.js'
import type { ClientEvent } from '../../machine/machine.js'
import type { ClusterChange, Frontend } from '../../service/frontend.js'
import { EventListeners } from './event-listeners.js'
import { InflightRequests } from './inflight-requests.js'
import { InboxPollers } from './messaging/inbox-pollers.js'
import type { NodeComponents } from './node-components.js'

/** Holds the state that all HTTP requests on this node share, and passes the client service's notifications to it. */
export class HttpFrontend implements Frontend {
  readonly inflightRequests: InflightRequests
  readonly inboxPollers: InboxPollers
  readonly eventListeners = new EventListeners()
  readonly grantAges = new GrantAges(performance)

  constructor(private readonly node: NodeComponents) {
    this.inflightRequests = new InflightRequests(node.service)
    this.inboxPollers = new InboxPollers(node.service.subscriptions.inboxes)
  }

  get clientCount(): number {
    return this.inflightRequests.admittedCount
  }

  hasClients(): boolean {
    return this.inflightRequests.isActive
  }

  onEvent(client: string, event: ClientEvent['event']): void {
    this.eventListeners.dispatch(client, event)
  }

  onClusterChange(change: ClusterChange): void {
    this.inflightRequests.abortRevoked()
    if (change !== 'resync') return
    this.node.counters.noteLeader(this.node.replica.raft)
    this.eventListeners.resync()
  }
}
