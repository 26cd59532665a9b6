// The table of faults that the simulator can inject, by the names that appear in its trace and summary.
import type { PeerMessage } from '../../src/replica/interfaces.js'
import { DAMAGE_FAULTS } from './damage-faults.js'
import { lateVote, leaderChase, splitVote } from './election-faults.js'
import type { Fate } from './fate.js'
import type { Fault, Repair, Target } from './fault.js'
import { lostGrant, lostRecalls, lostReply } from './lost-reply.js'
import { MEMBER_FAULTS } from './member-faults.js'
import type { Noise, Packet } from './network.js'
import type { SimNode } from './node.js'
import { staleSnapshot } from './stale-snapshot.js'

const NO_REPAIR: Repair = () => undefined

const KINDS_OF_MESSAGE: ((message: PeerMessage) => boolean)[] = [
  (message) => message.type === 'append' && message.entries.length > 0,
  (message) => message.type === 'snapshot-chunk' && message.records.length === 0,
  ({ type }) => type === 'ack',
  ({ type }) => type === 'vote' || type === 'vote-reply',
  ({ type }) => type === 'forward' || type === 'read' || type === 'read-reply' || type.startsWith('petition'),
]

function noise(kind: Noise, low: number, high: number): Fault {
  return ({ cluster: { network }, prng }) => network.addNoise(kind, prng.scale(low, high))
}

function fates({ prng, count }: Target): () => Fate {
  return () => {
    const fate = prng.pick(['lost', 'torn', 'kept'] as const)
    if (fate !== 'kept') count(`${fate}-write`)
    return fate
  }
}

function cutPower(target: Target, nodes: SimNode[]): Repair {
  for (const node of nodes) node.crash(fates(target), target.prng.chance(0.5))
  return () => nodes.forEach((node) => void node.start())
}

/**
 * Picks one side of a partition: the target node and fewer than half of the others. The side may or may not be a
 * majority.
 */
function sideOf({ cluster: { nodes }, prng, node }: Target): Set<number> {
  const others = prng.shuffled(nodes.filter((other) => other !== node))
  return new Set([node, ...others.slice(0, Math.floor(prng.next() * (nodes.length / 2)))].map(({ id }) => id))
}

/** Blocks the matching packets. They are either lost or, as with TCP, delivered when the fault is repaired. */
function obstruct({ cluster: { network }, prng }: Target, matches: (packet: Packet) => boolean): Repair {
  if (prng.chance(0.6)) return network.cut(matches)
  const release = network.drop(matches)
  return () => network.inject(release())
}

function ofPeers(fault: Fault): Fault {
  return (target) => (target.cluster.nodes.length > 1 ? fault(target) : undefined)
}

function ofLiveNode(fault: Fault): Fault {
  return (target) => (target.node.up ? fault(target) : undefined)
}

function ofLiveClient(fault: Fault): Fault {
  return (target) => (target.clientSlot.host.clock.alive ? fault(target) : undefined)
}

/** These faults take a target node, so they can be timed to a critical point in that node's work. */
export const NODE_FAULTS = {
  kill: ofLiveNode(({ node }) => {
    node.kill()
    return () => void node.start()
  }),
  'power-cut': (target) => cutPower(target, [target.node]),
  blackout: (target) => cutPower(target, target.cluster.nodes),
  pause: ofLiveNode(({ node }) => {
    const { process } = node.run
    process.pause()
    return () => process.resume()
  }),

  'slow-disk': ({ node, prng, tookEffect }) =>
    node.disk.inject({ kind: 'slow', byMs: prng.scale(5, 1000), tookEffect }),
  'stalled-disk': ofLiveNode(({ node, tookEffect }) => node.disk.inject({ kind: 'stalled', tookEffect })),
  'failing-disk': ofLiveNode(({ node, tookEffect }) => {
    const cure = node.disk.inject({ kind: 'failing', tookEffect })
    return () => {
      cure()
      void node.start()
    }
  }),
  'failed-recovery': ofLiveNode((target) => {
    const { node, prng, tookEffect } = target
    node.kill()
    node.disk.interruption = {
      shouldAbort: () => prng.chance(0.5),
      afterAbort: () => {
        tookEffect()
        if (prng.chance(0.5)) node.disk.backend.cutPower(fates(target))
      },
    }
    return () => void node.start()
  }),

  partition: ofPeers((target) => {
    const side = sideOf(target)
    return obstruct(target, ({ from, to }) => side.has(from) !== side.has(to))
  }),
  'one-way-partition': ofPeers((target) => {
    const side = sideOf(target)
    const deaf = target.prng.chance(0.5)
    return obstruct(target, ({ from, to }) => side.has(to) === deaf && side.has(from) !== deaf)
  }),
  'partial-partition': ofPeers(({ cluster: { nodes, network }, prng, node: { id } }) => {
    const unreached = prng.some(nodes.map((other) => other.id).filter((other) => other !== id))
    return network.cut(
      ({ from, to }) => (from === id && unreached.includes(to)) || (to === id && unreached.includes(from)),
    )
  }),
  'closed-links': ofPeers(({ cluster: { nodes, network }, prng, node: { id } }) => {
    const peers = prng.some(nodes.map((other) => other.id).filter((other) => other !== id))
    return network.close((a, b) => a === id && peers.includes(b))
  }),
  'selective-partition': ofPeers((target) => {
    const { prng, node } = target
    const matches = prng.pick(KINDS_OF_MESSAGE)
    const end = prng.pick(['from', 'to'] as const)
    return obstruct(target, (packet) => packet[end] === node.id && matches(packet.message))
  }),
  'hand-over': ofLiveNode(({ node }) =>
    node.run.process.running && node.replica.transferLeadership() ? NO_REPAIR : undefined,
  ),
} satisfies Record<string, Fault>

/** These faults change neither the membership nor any synced data. */
export const TRANSIENT_FAULTS = {
  ...NODE_FAULTS,
  'split-vote': splitVote,
  'late-vote': lateVote,
  'stale-snapshot': staleSnapshot,
  'leader-chase': ofPeers(leaderChase),
  loss: ofPeers(noise('loss', 0.01, 0.6)),
  duplication: ofPeers(noise('repeats', 0.02, 0.6)),
  reordering: ofPeers(noise('strays', 0.02, 0.6)),
  delay: noise('delayMs', 2, 400),

  'client-crash': ofLiveClient(({ clientPool, clientSlot }) => {
    clientSlot.host.crash()
    return () => clientPool.replace(clientSlot)
  }),
  'client-close': ofLiveClient(({ clientPool, clientSlot }) => {
    if (!clientSlot.user?.running) return undefined
    clientPool.close(clientSlot.user)
    clientPool.replace(clientSlot)
    return NO_REPAIR
  }),
  'client-pause': ofLiveClient(({ clientSlot }) => {
    const { clock } = clientSlot.host
    clock.pause()
    return () => clock.resume()
  }),
  'client-partition': ofLiveClient(({ cluster, clientSlot, prng }) => {
    const unreached = prng.chance(0.5) ? cluster.nodes : prng.some(cluster.nodes)
    const directions = prng.some([true, false])
    return clientSlot.host.block((node, toClient) => unreached.includes(node) && directions.includes(toClient))
  }),
  'lost-reply': ofLiveClient(lostReply),
  'lost-grant': ofLiveClient(lostGrant),
  'lost-recalls': ofLiveClient(lostRecalls),
  'client-reset': ofLiveClient(({ clientSlot }) => {
    clientSlot.host.resetConnections()
    return NO_REPAIR
  }),
} satisfies Record<string, Fault>

/** These faults can lead to a membership change. */
const MEMBERSHIP_AFFECTING_FAULTS = { ...MEMBER_FAULTS, ...DAMAGE_FAULTS }

export const FAULTS = { ...TRANSIENT_FAULTS, ...MEMBERSHIP_AFFECTING_FAULTS }

export type FaultName = keyof typeof FAULTS

/** These faults may end without having affected anything, so they are counted only when they report an effect. */
export const LATENT_FAULTS: FaultName[] = [
  'slow-disk',
  'stalled-disk',
  'failing-disk',
  'failed-recovery',
  'stale-snapshot',
  'lost-reply',
  'lost-grant',
  // A single flip leaves the other slot of the `witness` file intact, so no node has to stop and that fault always
  // counts.
  ...(Object.keys(MEMBERSHIP_AFFECTING_FAULTS) as FaultName[]).filter((name) => name !== 'flipped-witness'),
]
