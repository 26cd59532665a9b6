import { type ErrorCode, PetrelError } from '../api/errors.js'
import type { NodeStatus, Vitals } from '../api/views/cluster.js'
import type { Cancel } from '../base/clock.js'
import type { ConnectionOptions } from './connection/connection.js'
import { NodeSocket } from './connection/node-socket.js'

const PROBE_TIMEOUT_MS = 1500
const LOOKUP_POLL_MS = 100

/** What `client.status` returns: each member's report about itself. */
export interface ClusterStatus {
  /** The name of the leader, or null if no node that answered is leading. */
  leader: string | null
  /** The members. For a node that cannot be reached, `role` and every field after it are null. */
  nodes: {
    id: string
    endpoint: string
    reachable: boolean
    voter: boolean
    role: NodeStatus['role'] | null
    term: number | null
    /** The index of the last log entry that the node has applied. */
    applied: number | null
    /** A hash of the node's state. Nodes that have applied the same entries have the same hash. */
    stateHash: string | null
    /** The members whose state hash differed from this node's when they last compared. */
    differsFrom: string[] | null
    /** The newest cluster version that the node's release supports. */
    version: number | null
    /** The cluster version that the node knows to be turned on. */
    clusterVersion: number | null
    vitals: Vitals | null
  }[]
}

type ProbeOptions = Pick<ConnectionOptions, 'clock' | 'dial' | 'clientKey' | 'access' | 'dialDelayMs'> & {
  hash?: boolean
}
type Report = { cluster: string; status: NodeStatus }
type Probe = Report | { problem: string; code?: ErrorCode }

/** Asks every node about itself, so the call works without a leader. */
export async function clusterStatus(seeds: string[], deps: ProbeOptions): Promise<ClusterStatus> {
  const probeAll = (endpoints: string[]): Promise<Probe[]> =>
    // Each probe has its own client key, since a node keeps only one connection for each key.
    Promise.all(endpoints.map((endpoint, at) => probe(endpoint, { ...deps, clientKey: `${deps.clientKey}/${at}` })))
  const probes = await probeAll(seeds)
  const first = probes.find((result) => 'status' in result)
  if (!first) {
    for (const result of probes) {
      if ('code' in result && result.code === 'FORBIDDEN') throw new PetrelError('FORBIDDEN', result.problem)
    }
    const reasons = probes.map((result, at) => `${seeds[at]} (${'problem' in result ? result.problem : ''})`)
    throw new PetrelError('UNAVAILABLE', `no node can be reached: ${reasons.join(', ')}`)
  }
  const probed = new Set(seeds)
  let reports: NodeStatus[]
  let members: NodeStatus['members']
  for (;;) {
    reports = probes.flatMap((result) =>
      'status' in result && result.cluster === first.cluster ? [result.status] : [],
    )
    // The list of members comes from the node that has applied the most, since a node that lags may not know the
    // latest.
    members = reports.reduce((a, b) => (b.applied > a.applied ? b : a)).members
    const unprobed = members.map(({ endpoint }) => endpoint).filter((endpoint) => !probed.has(endpoint))
    if (unprobed.length === 0) break
    for (const endpoint of unprobed) probed.add(endpoint)
    probes.push(...(await probeAll(unprobed)))
  }
  const [leader] = reports.filter(({ role }) => role === 'leader').sort((a, b) => b.term - a.term)
  const nodes = members.map(({ id, endpoint, voter }) => {
    const report = reports.find((candidate) => candidate.id === id)
    const { role = null, term = null, applied = null, stateHash = null } = report ?? {}
    const { differsFrom = null, version = null, clusterVersion = null, vitals = null } = report ?? {}
    const own = { role, term, applied, stateHash, differsFrom, version, clusterVersion, vitals }
    return { id, endpoint, reachable: report !== undefined, voter, ...own }
  })
  return { leader: leader?.id ?? null, nodes }
}

function probe(endpoint: string, { clock, clientKey, hash, dialDelayMs = 0, ...deps }: ProbeOptions): Promise<Probe> {
  return new Promise((resolve) => {
    const finish = (result: Probe): void => {
      cancel()
      socket.close()
      resolve(result)
    }
    // The time limit begins once the endpoint's name has been looked up.
    const startTimer = (): Cancel =>
      socket.resolving
        ? clock.after(LOOKUP_POLL_MS, () => (cancel = startTimer()))
        : clock.after(PROBE_TIMEOUT_MS + dialDelayMs, () => finish({ problem: 'no answer' }))
    const socket: NodeSocket = new NodeSocket(
      endpoint,
      deps,
      { client: clientKey },
      {
        message(message) {
          if (message.type === 'cluster') socket.send({ type: 'query', id: 0, query: { type: 'status', hash } })
          if (message.type !== 'answer') return
          finish({ cluster: socket.notice?.cluster ?? '', status: message.result as NodeStatus })
        },
        closed: (problem, code) => finish({ problem, code }),
      },
    )
    let cancel = startTimer()
  })
}
