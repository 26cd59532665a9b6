import { setTimeout as sleep } from 'node:timers/promises'
import { eventually } from '#chaos/process/child.js'
import { keepBusy } from '../support/loop.js'

const TRY_MS = 100
/** This many writes after the strike show that the cluster has recovered. */
const PROOF_WRITES = 500

function within(ms, work) {
  let timer
  const late = new Promise((_, reject) => (timer = setTimeout(reject, ms)))
  return Promise.race([work, late]).finally(() => clearTimeout(timer))
}

/** Quicker than the peers' own libraries: it is connected to every node already, and waits for none for long. */
function hopping(writers) {
  let turn = 0
  return async () => {
    for (; ; turn++, await sleep(2)) {
      try {
        return await within(TRY_MS, writers[turn % writers.length]())
      } catch {
        // The next node may know of a leader.
      }
    }
  }
}

/** The longest time between two acknowledged writes of one client, when the leader is sent the signal. */
export async function pauseAfter(signal, servers, connectTo) {
  const leader = await servers.leader()
  const nodes = [leader, ...servers.nodes.filter((node) => node !== leader)]
  const { followsLeader } = servers.system
  const connections = await Promise.all(followsLeader ? [connectTo(...nodes)] : nodes.map((node) => connectTo(node)))
  const writers = await Promise.all(connections.map((connection) => connection.writer('pause')))
  let latencies = []
  const stop = keepBusy([followsLeader ? writers[0] : hopping(writers)], (_, ms) => latencies.push(ms))
  // At a random point between two heartbeats.
  await sleep(500 + 500 * Math.random())
  latencies = []
  leader.child.process.kill(signal)
  await eventually(() => latencies.length >= PROOF_WRITES)
  await stop()
  await servers.restart(leader)
  await servers.leader()
  await Promise.all(connections.map((connection) => connection.close()))
  return Math.max(...latencies)
}
