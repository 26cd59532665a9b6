import type { Logger } from '../../replica/interfaces.js'
import type { ClientService } from '../../service/client-service.js'
import type { WorkCounters } from '../../service/metrics/work-counters.js'
import type { WorkSurveyor } from '../../service/metrics/work-survey.js'
import type { NodeReplica } from '../../service/state-machine.js'
import type { PeerNetwork } from '../../transport/peer-network.js'
import type { NodeCounters } from './node-counters.js'
import type { OriginSettings } from './origin-check.js'

/** The parts of a running node that the HTTP front end uses. */
export interface NodeComponents {
  cluster: string
  config: OriginSettings & { dataFolder: string; pathPrefix: string | undefined }
  replica: NodeReplica
  service: ClientService
  network: PeerNetwork
  certificate: { expiresAt: Date } | undefined
  counters: NodeCounters
  workCounters: WorkCounters
  workSurveyor: WorkSurveyor
  logger: Logger
}
