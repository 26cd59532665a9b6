import type { Gateway } from '../../replica/gateway.js'
import type { Logger } from '../../replica/ports.js'
import type { Replica } from '../../replica/replica.js'
import type { PeerNetwork } from '../../transport/peer-network.js'
import type { NodeConfig } from '../config.js'
import type { Certificate } from '../tls.js'
import type { Tallies } from './tallies.js'

/** The parts of a running node. */
export interface NodeParts {
  cluster: string
  config: NodeConfig
  replica: Replica
  gateway: Gateway
  network: PeerNetwork
  certificate: Certificate | undefined
  tallies: Tallies
  logger: Logger
}
