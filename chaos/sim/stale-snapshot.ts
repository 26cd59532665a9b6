import type { SnapshotChunk } from '../../src/replica/interfaces.js'
import type { Fault } from './fault.js'

/**
 * Tests that an old snapshot cannot take a follower back. Random faults seldom produce this sequence:
 * 1. A follower is cut off until it needs a snapshot, and the transfer is recorded.
 * 2. The follower compacts its log past that snapshot.
 * 3. The follower restarts, and so forgets which transfers it has seen.
 * 4. A copy of the whole transfer arrives.
 */
export const staleSnapshot: Fault = ({ cluster, prng, tookEffect }) => {
  const { leader, network, eventLoop } = cluster
  const followers = cluster.followers.filter(({ up }) => up)
  if (!leader || followers.length === 0) return undefined
  const follower = prng.pick(followers)
  const chunks: SnapshotChunk[] = []
  const isWhole = (): boolean => chunks.at(-1)?.records.length === 0
  const repairLinks = network.cut(({ to }) => to === follower.id)
  const stopCopying = network.cut(({ from, to, message }) => {
    if (from !== leader.id || to !== follower.id || message.type !== 'snapshot-chunk' || isWhole()) return false
    if (message.number === 0) chunks.length = 0
    if (message.number === chunks.length) chunks.push(message)
    return false
  })
  let cancel: (() => void) | undefined

  const replay = (): void => {
    if (!follower.up) return
    tookEffect()
    follower.kill()
    void follower.start().then(() => network.injectBatch(leader.id, follower.id, chunks))
  }
  const look = (): void => {
    const { base, last } = follower.replica.raft.log
    if (leader.replica.raft.log.base.index > last.index) repairLinks()
    // The replay runs as a separate event, because a node is in the middle of applying an entry.
    if (isWhole() && base.index > (chunks[0]?.checkpoint.index ?? Infinity)) cancel ??= eventLoop.schedule(0, replay)
  }
  cluster.on('committed', look)
  return () => {
    cluster.off('committed', look)
    cancel?.()
    stopCopying()
    repairLinks()
  }
}
