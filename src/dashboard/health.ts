import type { LiveStatus, NodeReport } from './cluster-status.js'
import type { Tone } from './parts/badge.js'

export interface Health {
  tone: Tone
  label: string
  explanation?: string
  /** The node has just shown that it has a majority, so its role and its counts can be believed. */
  hasMajority?: boolean
}

const CHECKING: Health = { tone: 'off', label: 'checking' }

/** A node is healthy only on recent evidence. Without any, its health is unknown. */
export function healthOf(node: NodeReport, status: LiveStatus): Health {
  const { vitals, differsFrom, voter, role } = node
  if (status.error !== undefined) return { tone: 'off', label: 'unknown' }
  if (status.isOutdated) return CHECKING
  if (!vitals) return { tone: 'bad', label: 'unreachable' }
  const { result = 'pending', since = 0 } = status.checks.get(node.endpoint) ?? {}
  const hasAnsweredSince = (status.value?.askedAt ?? 0) > since
  // Behind a proxy the browser may have no way to a node's own endpoint. A leader steps down without a majority,
  // so for a leader its role is evidence enough.
  const hasMajority = result === 'confirmed' || (result === 'no-connection' && hasAnsweredSince && role === 'leader')
  const fault = (label: string, explanation?: string): Health => ({ tone: 'bad', label, explanation, hasMajority })
  if (vitals.diskStalled) return fault('its disk hangs')
  if (vitals.conflicts > 0) return fault('found lost writes')
  if (differsFrom?.length) return fault(`differs from ${differsFrom.join(', ')}`)
  if (hasMajority) return { tone: voter ? 'good' : 'waiting', label: voter ? 'healthy' : 'catching up', hasMajority }
  if (result === 'pending') return CHECKING
  if (!hasAnsweredSince) return fault('not answering')
  if (result === 'no-connection') {
    return { tone: 'off', label: 'unknown', explanation: 'This browser cannot connect to its address.' }
  }
  return fault('cut off', 'It runs, but has no contact with a majority or is far behind.')
}

/** Sums up the cluster for the header of every page. */
export function summaryOf(status: LiveStatus): Health {
  if (status.error !== undefined) return { tone: 'bad', label: 'no node answers' }
  if (!status.value) return CHECKING
  const { nodes, leader } = status.value
  const healths = new Map(nodes.map((node) => [node.id, healthOf(node, status)]))
  const all = [...healths.values()]
  if (leader === null) {
    return { tone: 'bad', label: all.some(({ hasMajority }) => hasMajority) ? 'no leader answers' : 'no leader' }
  }
  const own = healths.get(leader) ?? CHECKING
  if (!own.hasMajority) return own === CHECKING ? CHECKING : { tone: 'bad', label: 'no leader answers' }
  const faulty = all.filter(({ tone }) => tone === 'bad').length
  if (faulty === 0) return { tone: 'good', label: `${leader} leads` }
  return { tone: 'waiting', label: `${leader} leads, ${faulty} of ${nodes.length} nodes in trouble` }
}
