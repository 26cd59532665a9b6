import type { PeerMessage } from '../../src/replica/ports.js'
import type { Dice } from '../random.js'
import type { SimCluster } from './cluster.js'
import type { Crowd, Seat } from './crowd.js'
import { DAMAGE_FAULTS } from './damage-faults.js'
import type { Fate } from './drive.js'
import { leaderChase, splitVote } from './election-faults.js'
import { lostGrant, lostRecalls, lostReply } from './lost-reply.js'
import { MEMBER_FAULTS } from './member-faults.js'
import type { Noise, Packet } from './network.js'
import type { SimNode } from './node.js'
import type { Operator } from './operator.js'
import { staleSnapshot } from './stale-snapshot.js'

export interface Target {
  cluster: SimCluster
  crowd: Crowd
  operator: Operator
  gentle: boolean
  dice: Dice
  node: SimNode
  seat: Seat
  /** Notes something that the fault has brought about. */
  count: (effect: 'lost-write' | 'torn-write') => void
  /** Notes that a fault of `LATENT_FAULTS` has taken effect. */
  bite: () => void
}

export type Repair = () => void

/** Begins a fault and returns its repair, or nothing if it cannot happen now. */
export type Fault = (target: Target) => Repair | undefined

const NO_REPAIR: Repair = () => undefined

const KINDS_OF_MESSAGE: ((message: PeerMessage) => boolean)[] = [
  (message) => message.type === 'append' && message.entries.length > 0,
  (message) => message.type === 'snapshot-chunk' && message.records.length === 0,
  ({ type }) => type === 'ack',
  ({ type }) => type === 'vote' || type === 'vote-reply',
  ({ type }) => type === 'forward' || type === 'read' || type === 'read-reply' || type.startsWith('petition'),
]

function noise(kind: Noise, low: number, high: number): Fault {
  return ({ cluster: { network }, dice }) => network.addNoise(kind, dice.scale(low, high))
}

function fates({ dice, count }: Target): () => Fate {
  return () => {
    const fate = dice.pick(['lost', 'torn', 'kept'] as const)
    if (fate !== 'kept') count(`${fate}-write`)
    return fate
  }
}

function cutPower(target: Target, nodes: SimNode[]): Repair {
  for (const node of nodes) node.crash(fates(target), target.dice.chance(0.5))
  return () => nodes.forEach((node) => void node.start())
}

/** The node and fewer than half of the others, so that its side may or may not be a majority. */
function sideOf({ cluster: { nodes }, dice, node }: Target): Set<number> {
  const others = dice.shuffled(nodes.filter((other) => other !== node))
  return new Set([node, ...others.slice(0, Math.floor(dice.next() * (nodes.length / 2)))].map(({ id }) => id))
}

/** What it catches is lost, or as TCP would have it, arrives when the way is clear again. */
function obstruct({ cluster: { network }, dice }: Target, matches: (packet: Packet) => boolean): Repair {
  if (dice.chance(0.6)) return network.cut(matches)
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
  return (target) => (target.seat.host.clock.alive ? fault(target) : undefined)
}

/** Those that strike one node, and so can be timed to a moment in its life. */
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

  'slow-disk': ({ node, dice, bite }) => node.disk.afflict({ kind: 'slow', byMs: dice.scale(5, 1000), bite }),
  'stalled-disk': ofLiveNode(({ node, bite }) => node.disk.afflict({ kind: 'stalled', bite })),
  'failing-disk': ofLiveNode(({ node, bite }) => {
    const cure = node.disk.afflict({ kind: 'failing', bite })
    return () => {
      cure()
      void node.start()
    }
  }),
  'failed-recovery': ofLiveNode((target) => {
    const { node, dice, bite } = target
    node.kill()
    node.disk.interruption = {
      strikes: () => dice.chance(0.5),
      aftermath: () => {
        bite()
        if (dice.chance(0.5)) node.disk.drive.cutPower(fates(target))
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
    const deaf = target.dice.chance(0.5)
    return obstruct(target, ({ from, to }) => side.has(to) === deaf && side.has(from) !== deaf)
  }),
  'partial-partition': ofPeers(({ cluster: { nodes, network }, dice, node: { id } }) => {
    const unreached = dice.some(nodes.map((other) => other.id).filter((other) => other !== id))
    return network.cut(
      ({ from, to }) => (from === id && unreached.includes(to)) || (to === id && unreached.includes(from)),
    )
  }),
  'closed-links': ofPeers(({ cluster: { nodes, network }, dice, node: { id } }) => {
    const peers = dice.some(nodes.map((other) => other.id).filter((other) => other !== id))
    return network.close((a, b) => a === id && peers.includes(b))
  }),
  'selective-partition': ofPeers((target) => {
    const { dice, node } = target
    const matches = dice.pick(KINDS_OF_MESSAGE)
    const end = dice.pick(['from', 'to'] as const)
    return obstruct(target, (packet) => packet[end] === node.id && matches(packet.message))
  }),
  'hand-over': ofLiveNode(({ node }) =>
    node.run.process.running && node.replica.transferLeadership() ? NO_REPAIR : undefined,
  ),
} satisfies Record<string, Fault>

/** Those that leave the members, and all that is synced, as they were. */
export const PASSING_FAULTS = {
  ...NODE_FAULTS,
  'split-vote': splitVote,
  'stale-snapshot': staleSnapshot,
  'leader-chase': ofPeers(leaderChase),
  loss: ofPeers(noise('loss', 0.01, 0.6)),
  duplication: ofPeers(noise('repeats', 0.02, 0.6)),
  reordering: ofPeers(noise('strays', 0.02, 0.6)),
  delay: noise('delayMs', 2, 400),

  'client-crash': ofLiveClient(({ crowd, seat }) => {
    seat.host.crash()
    return () => crowd.replace(seat)
  }),
  'client-close': ofLiveClient(({ cluster, crowd, seat }) => {
    if (!seat.user?.running) return undefined
    seat.user.client.close().catch((error: unknown) => cluster.timeline.fail(error))
    crowd.replace(seat)
    return NO_REPAIR
  }),
  'client-pause': ofLiveClient(({ seat }) => {
    const { clock } = seat.host
    clock.pause()
    return () => clock.resume()
  }),
  'client-partition': ofLiveClient(({ cluster, seat, dice }) => {
    const unreached = dice.chance(0.5) ? cluster.nodes : dice.some(cluster.nodes)
    const directions = dice.some([true, false])
    return seat.host.block((node, toClient) => unreached.includes(node) && directions.includes(toClient))
  }),
  'lost-reply': ofLiveClient(lostReply),
  'lost-grant': ofLiveClient(lostGrant),
  'lost-recalls': ofLiveClient(lostRecalls),
  'client-reset': ofLiveClient(({ seat }) => {
    seat.host.resetConnections()
    return NO_REPAIR
  }),
} satisfies Record<string, Fault>

/** Those that end in a change of members. */
const UPHEAVALS = { ...MEMBER_FAULTS, ...DAMAGE_FAULTS }

export const FAULTS = { ...PASSING_FAULTS, ...UPHEAVALS }

export type FaultName = keyof typeof FAULTS

/** These may end without having met anything to harm, so they count only if they bite. */
export const LATENT_FAULTS: FaultName[] = [
  'slow-disk',
  'stalled-disk',
  'failing-disk',
  'failed-recovery',
  'stale-snapshot',
  'lost-reply',
  'lost-grant',
  // One flip leaves the witness its other slot, so no node need stop at it.
  ...(Object.keys(UPHEAVALS) as FaultName[]).filter((name) => name !== 'flipped-witness'),
]
