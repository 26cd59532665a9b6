import { setTimeout as sleep } from 'node:timers/promises'
import { eventually } from '#chaos/process/child.js'
import { keepBusy } from '../support/loop.js'

const TRY_MS = 10
/** The cluster counts as recovered after this many writes have succeeded since the signal. */
const PROOF_WRITES = 500

/**
 * This writer fails over faster than the peers' own libraries. It is already connected to every node, and while a write
 * is late it sends another to the next node every few milliseconds. The first acknowledgement counts.
 */
function racing(writers) {
  let served = 0
  let timer
  return () =>
    new Promise((resolve) => {
      let next = served
      function attempt() {
        const at = next++ % writers.length
        writers[at]().then(
          () => resolve(at),
          () => undefined,
        )
      }
      attempt()
      timer = setInterval(attempt, TRY_MS)
    }).then((at) => {
      clearInterval(timer)
      served = at
    })
}

/** Sends the signal to the leader, and measures the longest time between two acknowledged writes of one client. */
export async function pause(servers, { signal }) {
  const leader = await servers.leader()
  const nodes = [leader, ...servers.nodes.filter((node) => node !== leader)]
  const { followsLeader, connect } = servers.system
  const connections = await Promise.all(followsLeader ? [connect(nodes)] : nodes.map((node) => connect([node])))
  const writers = await Promise.all(connections.map((connection) => connection.writer('pause')))
  let latencies = []
  const stop = keepBusy([followsLeader ? writers[0] : racing(writers)], (_, ms) => latencies.push(ms))
  // The signal is sent at a random point between two heartbeats.
  await sleep(500 + 500 * Math.random())
  latencies = []
  leader.child.process.kill(signal)
  await eventually(() => latencies.length >= PROOF_WRITES)
  await stop()
  await servers.restart(leader)
  await servers.leader()
  await Promise.all(connections.map((connection) => connection.close()))
  return { value: Math.max(...latencies) }
}
