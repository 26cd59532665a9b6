// A real cluster whose nodes have small heaps, filled with one kind of record after another.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { eventually } from '#chaos/process/child.js'
import { ProcessCluster } from '#chaos/process/cluster.js'
import { Caller, FILLERS } from './fillers.js'
import { lock } from './machine-driver.js'
import { RawClient } from './raw-client.js'

const HEAP_MB = 256
/** Few, so that a node that has missed a fill needs a snapshot. */
const CHECKPOINT_ENTRIES = 16
/** Longer than the default, since three nodes that fill their heaps at once can starve each other on a small host. */
const ELECTION_TIMEOUT_MS = 600
/** A leader keeps its log for a follower until that has been silent for ten election timeouts. */
const SILENCE_MS = 11 * ELECTION_TIMEOUT_MS
const RESEND_MS = 1000

/** From here on, every Node process that this one starts has the small heap. */
export async function startSmallCluster() {
  process.env.NODE_OPTIONS = `--max-old-space-size=${HEAP_MB}`
  const cluster = await ProcessCluster.start({
    config: `checkpointEntries: ${CHECKPOINT_ENTRIES}\nelectionTimeout: ${ELECTION_TIMEOUT_MS}ms\n`,
  })
  await eventually(async () => (await memoryOf(cluster)).budgetBytes)
  return cluster
}

/** It fails if any node has died. */
async function memoryOf(cluster) {
  const leader = await cluster.settled()
  const { nodes } = await cluster.status()
  assert.deepEqual(
    nodes.flatMap(({ id, reachable }) => (reachable ? [] : id)),
    [],
  )
  return nodes.find(({ id }) => id === leader).vitals.memory
}

/** A command may be dropped when the leader changes, and is safe to repeat. */
const askingThrough = (connection) => async (command, type) => {
  const resend = setInterval(() => connection.send([command]), RESEND_MS)
  const isAnswer = (message) => message.type === type && message.seq === command.seq
  try {
    let answer = await connection.ask([command], type)
    while (answer && !isAnswer(answer)) answer = await connection.ask([command], type)
    return answer
  } finally {
    clearInterval(resend)
  }
}

/** Restarts a full node that has fallen so far behind that it loads its own state and is then sent another. */
async function sendSnapshot(cluster, caller) {
  const leader = await cluster.settled()
  // The caller is connected to the first node.
  const { name } = cluster.nodes.slice(1).find((node) => node.name !== leader)
  await cluster.kill(name)
  await sleep(SILENCE_MS)
  for (let entry = 0; entry < 4 * CHECKPOINT_ENTRIES; entry++) await caller.do({ type: 'skip' })
  await (await cluster.serve(name)).prints(/installing a snapshot/)
}

/** Fills, and drains again. For the kinds in `withSnapshot`, a full node also restarts and installs a snapshot. */
export async function* fillEach(cluster, kinds, withSnapshot) {
  const connection = await RawClient.admitted(cluster.endpoints[0])
  const ask = askingThrough(connection)
  try {
    for (const kind of kinds) {
      const caller = await Caller.open(ask)
      const { refusal, drain } = await FILLERS[kind](caller)
      if (withSnapshot.includes(kind)) await sendSnapshot(cluster, caller)
      const { usedBytes } = await memoryOf(cluster)

      const operator = await Caller.open(ask, 30_000)
      await caller.close()
      await drain(operator)
      const leftBytes = await eventually(async () => {
        const memory = await memoryOf(cluster)
        return memory.usedBytes < usedBytes / 100 ? memory.usedBytes : undefined
      })
      await operator.do({ type: 'request', targets: [lock('after')], mode: 'wait' })
      await operator.close()
      yield { kind, refusal, usedBytes, leftBytes }
    }
  } finally {
    connection.close()
  }
}
