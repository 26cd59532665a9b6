// These faults damage a node's stored data or state. The node must detect the damage and stop, or be unaffected by it.
import { hasQuorum } from '../../src/raft/quorum.js'
import { SLOT_BYTES } from '../../src/storage/head-copy.js'
import type { Fault, Target } from './fault.js'
import type { SimNode } from './node.js'
import type { SimStorageBackend } from './storage-backend.js'
import { check } from './violation.js'

/** Roughly this many bytes at the start of each slot of the `witness` file are in use. */
const WITNESSED_BYTES = 80

/**
 * Makes a fault that damages a healthy node which the cluster can do without. The fault counts as effective if the node
 * stops because of the damage.
 */
function damage(harm: (target: Target) => void, repair = restart): Fault {
  return (target) => {
    const { node, operator, cluster, tookEffect } = target
    if (!node.up || node.isSuspect || !operator.survives({ loss: node })) return undefined
    harm(target)
    const onEnded = (ended: SimNode): void => void (ended === node && node.verdict === 'damaged' && tookEffect())
    const onStarted = (started: SimNode): void => {
      if (started === node && !node.isSuspect) cluster.off('ended', onEnded).off('started', onStarted)
    }
    cluster.on('ended', onEnded).on('started', onStarted)
    return () => repair(node)
  }
}

/** Restarts a damaged node. A running node may never read the damaged data, and only startup checks all of it. */
function restart(node: SimNode): void {
  if (!node.disk.harmed) return
  node.kill()
  void node.start()
}

/**
 * Kills the node and flushes its files' page cache, as the operating system would. Returns the storage to be damaged.
 */
function atRest(node: SimNode): SimStorageBackend {
  node.kill()
  for (const file of Object.values(node.disk.backend.files)) file.settle(() => 'kept')
  return node.disk.harm()
}

function wipe(node: SimNode): void {
  atRest(node).wipe()
}

/** A node's links open within this time. */
const LINKS_OPEN_MS = 50

/**
 * Copies a node's storage, and later restores the copy if some member has seen the node write since then. The node must
 * then stop.
 * The member with that evidence may be unreachable, and the manual says that the node could then break any guarantee.
 * The fault therefore blocks the node's writes and messages, and wipes the node if no member with evidence has
 * connected.
 */
const oldCopy: Fault = ({ node, operator, cluster, tookEffect }) => {
  const { network, eventLoop } = cluster
  if (!node.up || node.isSuspect) return undefined
  // The fault is skipped for a node that is a quorum by itself, since it would simply elect itself.
  if (hasQuorum(node.disk.confirmed.membership, (voter) => voter === node.id)) return undefined
  const putBack = node.disk.copy()
  // The copy may also hold the write that is in flight.
  const maxWrites = node.run.evidence.mark.writes + 1
  const hasEvidence = (peer: SimNode): boolean =>
    peer.up && (peer.replica.rollback.reportFor(node.id).seen?.writes ?? 0) > maxWrites
  return () => {
    if (!node.up || node.isSuspect || !operator.survives({ loss: node })) return
    const witnesses = cluster.nodes.filter(hasEvidence).map(({ id, run }) => ({ id, process: run.process }))
    if (witnesses.length === 0) return
    node.kill()
    putBack()
    network.cut(({ from }) => from === node.id)
    const hold = (started: SimNode): void => void (started === node && node.disk.hold())
    cluster.on('started', hold)
    void node.start()
    eventLoop.schedule(LINKS_OPEN_MS, () => {
      cluster.off('started', hold)
      if (node.verdict) return tookEffect()
      const told = node.up && witnesses.some(({ id, process }) => process.alive && network.hasOpened(node.id, id))
      check(!told, 'a node that has forgotten what it acknowledged stops', () => `${node.name} runs from an old copy`)
      wipe(node)
      restart(node)
    })
  }
}

export const DAMAGE_FAULTS = {
  'old-copy': oldCopy,

  'flipped-row': damage(({ node, prng }) => {
    const backend = node.disk.harm()
    // The kind of row is picked first, because the state has so many rows that the log would seldom be hit.
    const kindOf = (key: string): string => key.slice(0, key.indexOf('/'))
    const kind = prng.pick([...new Set(backend.keys.map(kindOf))])
    const key = prng.pick(backend.keys.filter((one) => kindOf(one) === kind))
    // A flipped bit in a key makes the row disappear from where it belongs, so that case is modelled as a lost row.
    if (prng.chance(0.5)) backend.loseRow(key)
    else backend.flipRow(key, prng.next(), prng.whole(0, 6))
  }),

  'flipped-journal': damage(({ node, prng }) => {
    const { journal } = node.disk.backend.files
    const { start, end } = journal.lastSynced
    // After a power cut the last write is spared. The cut may lose the `witness` file's record of that write, and
    // damage to the write would then look like an ordinary torn write.
    const powerCut = start > 0 && prng.chance(0.5)
    if (powerCut) node.crash()
    atRest(node)
    journal.flip(Math.floor(prng.next() * (powerCut ? start : end)), prng.whole(0, 7))
  }),

  'flipped-witness': damage(({ node, prng }) => {
    if (prng.chance(0.5)) node.crash(() => prng.pick(['lost', 'torn', 'kept']))
    const { witness } = atRest(node).files
    witness.flip(prng.pick([0, SLOT_BYTES]) + prng.whole(0, WITNESSED_BYTES), prng.whole(0, 7))
  }),

  'lost-tail': damage(({ node, prng }) => {
    const backend = atRest(node)
    if (prng.chance(0.5)) backend.loseLastBatch()
    else backend.files.journal.loseLastSynced()
  }),

  wipe: damage(({ node }) => wipe(node)),

  divergence: damage(
    ({ node, cluster: { network, eventLoop } }) => {
      node.diverge()
      // The node is wiped if it tries to send a snapshot. The snapshot would give the wrong state to a second node, and
      // the consistency check cannot outvote that much damage.
      network.cut(({ from, message }) => {
        if (from !== node.id || message.type !== 'snapshot-chunk' || !node.hasDiverged) return false
        eventLoop.schedule(0, () => {
          wipe(node)
          restart(node)
        })
        return true
      })
    },
    () => undefined,
  ),
} satisfies Record<string, Fault>
