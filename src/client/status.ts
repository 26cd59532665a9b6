import { PetrelError } from '../wire/errors.js'
import type { NodeStatus } from '../wire/views.js'
import type { ConnectionOptions } from './connection.js'
import { NodeSocket } from './node-socket.js'

const PROBE_TIMEOUT_MS = 1500

export interface ClusterStatus {
  leader: string | null
  /** The last four are null for a node that cannot be reached. */
  nodes: {
    id: string
    endpoint: string
    reachable: boolean
    voter: boolean
    role: NodeStatus['role'] | null
    term: number | null
    applied: number | null
    stateHash: string | null
  }[]
}

type Means = Pick<ConnectionOptions, 'clock' | 'dial' | 'clientKey'>
type Report = { cluster: string; status: NodeStatus }
type Probe = Report | { problem: string }

/** Asks every node about itself, so it works without a leader. */
export async function clusterStatus(seeds: string[], means: Means): Promise<ClusterStatus> {
  const probeAll = (endpoints: string[]): Promise<Probe[]> =>
    // A key of its own for each, since a node keeps one connection for a key.
    Promise.all(endpoints.map((endpoint, at) => probe(endpoint, { ...means, clientKey: `${means.clientKey}/${at}` })))
  const probes = await probeAll(seeds)
  const first = probes.find((result) => 'status' in result)
  if (!first) {
    const reasons = probes.map((result, at) => `${seeds[at]} (${'problem' in result ? result.problem : ''})`)
    throw new PetrelError('UNAVAILABLE', `no node can be reached: ${reasons.join(', ')}`)
  }
  const { members } = first.status
  probes.push(...(await probeAll(members.map(({ endpoint }) => endpoint).filter((known) => !seeds.includes(known)))))
  const reports = probes.flatMap((result) =>
    'status' in result && result.cluster === first.cluster ? [result.status] : [],
  )
  const [leader] = reports.filter(({ role }) => role === 'leader').sort((a, b) => b.term - a.term)
  const nodes = members.map(({ id, endpoint, voter }) => {
    const report = reports.find((candidate) => candidate.id === id)
    const { role = null, term = null, applied = null, stateHash = null } = report ?? {}
    return { id, endpoint, reachable: report !== undefined, voter, role, term, applied, stateHash }
  })
  return { leader: leader?.id ?? null, nodes }
}

function probe(endpoint: string, { clock, dial, clientKey }: Means): Promise<Probe> {
  return new Promise((resolve) => {
    const finish = (result: Probe): void => {
      cancel()
      socket.close()
      resolve(result)
    }
    const cancel = clock.after(PROBE_TIMEOUT_MS, () => finish({ problem: 'no answer' }))
    const socket: NodeSocket = new NodeSocket(
      endpoint,
      dial,
      { client: clientKey },
      {
        message(message) {
          if (message.type === 'cluster') socket.send({ type: 'query', id: 0, query: { type: 'status' } })
          if (message.type !== 'answer') return
          finish({ cluster: socket.notice?.cluster ?? '', status: message.result as NodeStatus })
        },
        closed: (problem) => finish({ problem }),
      },
    )
  })
}
