import type { Fault } from './fault.js'
import type { SimNode } from './node.js'

/**
 * Makes two nodes campaign in the same term, to test that a voter remembers its vote:
 * 1. Both nodes are told to start an election at once.
 * 2. Only the first node's vote requests are delivered, and all other messages are held.
 * 3. A voter may restart.
 * 4. The held messages arrive, including the second node's vote requests.
 * Pre-vote makes this rare, but safety must not depend on when a node campaigns.
 */
export const splitVote: Fault = ({ cluster: { nodes, leader, network }, prng }) => {
  const [first, second] = prng.shuffled(nodes.filter((node) => node !== leader))
  if (!leader || !first || !second) return undefined
  const message = { type: 'timeout-now', term: leader.replica.raft.term } as const
  network.inject([first, second].map(({ id }) => ({ from: leader.id, to: id, message })))
  const release = network.drop(({ from, message: { type } }) => from !== first.id || type !== 'vote')
  const voter = prng.pick(nodes)
  return () => {
    const held = release()
    const restarted = voter.up && prng.chance(0.7) ? voter.restart() : Promise.resolve()
    void restarted.then(() => network.inject(held))
  }
}

/**
 * Makes a node store a vote and new entries in one write, with no change of term:
 * 1. A follower is told to start an election, and its messages to the voter are held.
 * 2. The voter learns of the new term from a refused pre-vote.
 * 3. The held messages arrive in one batch. If the follower has won, they include its first entries.
 */
export const lateVote: Fault = ({ cluster: { nodes, leader, network }, prng }) => {
  const [candidate, voter] = prng.shuffled(nodes.filter((node) => node !== leader))
  if (!leader || !candidate || !voter) return undefined
  network.injectBatch(leader.id, candidate.id, [{ type: 'timeout-now', term: leader.replica.raft.term }])
  const release = network.drop(({ from, to, message }) => {
    if (from !== candidate.id || to !== voter.id) return false
    if (message.type === 'vote' && message.ballot !== 'pre')
      network.injectBatch(from, to, [{ type: 'vote-reply', term: message.term, pre: true, granted: false }])
    return true
  })
  return () => {
    const held = release().map(({ message }) => message)
    network.injectBatch(candidate.id, voter.id, held)
  }
}

/** Cuts off each new leader soon after it wins, so that the nodes' logs come to differ in both terms and lengths. */
export const leaderChase: Fault = ({ cluster, prng }) => {
  const { network, eventLoop } = cluster
  let isolated = cluster.leader
  const onElected = (leader: SimNode): void => {
    const roundTrips = prng.pick([0, 0, 1, 3, 10]) * prng.next()
    const isolate = (): SimNode => (isolated = leader)
    if (roundTrips === 0) isolate()
    else eventLoop.schedule(roundTrips * (2 * cluster.latencyMs() + cluster.diskLatencyMs(leader.id)), isolate)
  }
  cluster.on('elected', onElected)
  const repairLinks = network.cut(({ from, to }) => from === isolated?.id || to === isolated?.id)
  return () => {
    cluster.off('elected', onElected)
    repairLinks()
  }
}
