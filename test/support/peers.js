import { freePorts } from '#chaos/process/cluster.js'
import { generateNodeKey } from '#src/transport/keys.js'
import { PeerNetwork } from '#src/transport/peer-network.js'

export const reportFor = (id) => ({
  seen: { incarnation: 7, writes: id },
  committed: { index: 3, term: 2, stamp: 1 },
  version: id,
})

/** Listens to a network, and keeps all that it reports. */
export function join(network, members, lastId = members.length) {
  const peer = { network, members, events: [], received: [], reports: [] }
  network.listen({
    received: (from, messages) => peer.received.push(...messages.map((message) => [from, message])),
    reportFor,
    linkOpened(other, report) {
      peer.events.push(`opened ${other}`)
      peer.reports.push(report)
    },
    linkClosed: (other) => peer.events.push(`closed ${other}`),
    removed: () => (peer.removed = true),
  })
  network.setMembers(members, lastId)
  return peer
}

/** Returns a function that starts one of them on libp2p. */
export async function twoMembers(t) {
  const firstPort = await freePorts(2)
  const keys = [await generateNodeKey(), await generateNodeKey()]
  const members = keys.map(({ key }, at) => ({ id: at + 1, name: `n${at + 1}`, key }))
  const addressOf = ({ id }) => ({ host: '127.0.0.1', port: firstPort + id - 1 })
  return async function start(id, { privateKey = keys[id - 1].privateKey, cluster = 'c' } = {}) {
    const warnings = []
    const logger = { info() {}, warn: ({ reason }) => warnings.push(reason) }
    const network = await PeerNetwork.start({ id, cluster, privateKey, listen: addressOf({ id }), addressOf, logger })
    t.teardown(() => network.stop())
    return { ...join(network, members), warnings, stop: () => network.stop() }
  }
}
