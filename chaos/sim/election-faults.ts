import type { Fault } from './faults.js'
import type { SimNode } from './node.js'

/**
 * Two nodes stand in one term, and the second's requests arrive late, perhaps after a voter has restarted.
 * Pre-vote makes this rare, but safety must not depend on when a node stands.
 */
export const splitVote: Fault = ({ cluster: { nodes, leader, network }, dice }) => {
  const [first, second] = dice.shuffled(nodes.filter((node) => node !== leader))
  if (!leader || !first || !second) return undefined
  const message = { type: 'timeout-now', term: leader.replica.raft.term } as const
  network.inject([first, second].map(({ id }) => ({ from: leader.id, to: id, message })))
  const release = network.drop(({ from, message: { type } }) => from !== first.id || type !== 'vote')
  const voter = dice.pick(nodes)
  return () => {
    const held = release()
    const restarted = voter.up && dice.chance(0.7) ? voter.restart() : Promise.resolve()
    void restarted.then(() => network.inject(held))
  }
}

/** Each leader is cut off soon after it wins, so that logs come to differ in both terms and lengths. */
export const leaderChase: Fault = ({ cluster, dice }) => {
  const { network, timeline } = cluster
  let isolated = cluster.leader
  const onElected = (leader: SimNode): void => {
    const roundTrips = dice.pick([0, 0, 1, 3, 10]) * dice.next()
    const isolate = (): SimNode => (isolated = leader)
    if (roundTrips === 0) isolate()
    else timeline.schedule(roundTrips * (2 * cluster.latencyMs() + cluster.diskLatencyMs(leader.id)), isolate)
  }
  cluster.on('elected', onElected)
  const mend = network.cut(({ from, to }) => from === isolated?.id || to === isolated?.id)
  return () => {
    cluster.off('elected', onElected)
    mend()
  }
}
