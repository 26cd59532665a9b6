import type { NodeConfig } from '../../node/config.js'
import type { Certificate } from '../../node/tls.js'
import type { Logger } from '../../replica/interfaces.js'
import type { Replica } from '../../replica/replica.js'
import type { PeerNetwork } from '../../transport/peer-network.js'
import type { Gateway } from '../websocket/gateway.js'
import type { NodeCounters } from './node-counters.js'

/** The parts of a running node. */
export interface NodeComponents {
  cluster: string
  config: NodeConfig
  replica: Replica
  gateway: Gateway
  network: PeerNetwork
  certificate: Certificate | undefined
  counters: NodeCounters
  logger: Logger
}
