// Measures how long three real nodes pause when their leader fails, and how long a dead holder keeps its lock.
import { availableParallelism } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect } from 'petrel'
import { Child, PETREL } from '#chaos/process/child.js'
import { ProcessCluster } from '#chaos/process/cluster.js'

const ROUNDS = 10
const TTL_MS = 2000

async function timed(work) {
  const began = performance.now()
  await work()
  return performance.now() - began
}

async function pauseAfter(signal, cluster, client) {
  const write = () => client.action('bench', 'write').fire()
  const leader = await cluster.settled()
  await write()
  cluster.children.get(leader).process.kill(signal)
  const pause = await timed(write)
  await cluster.kill(leader)
  await cluster.serve(leader)
  return pause
}

/** The rounds kill the holder at evenly spread points between two renewals. */
async function handOnAfterKill(cluster, client, round) {
  const flags = ['--endpoints', cluster.endpoints.join(), '--lock', 'a', '--ttl', `${TTL_MS}`]
  const holder = new Child([...PETREL, 'exec', ...flags, '--', 'sh', '-c', 'echo held; sleep 60'])
  await holder.prints(/held/)
  await sleep((round / ROUNDS) * (TTL_MS / 4))
  holder.process.kill('SIGKILL')
  return timed(() => client.lock('a').run(() => undefined))
}

const cluster = await ProcessCluster.start()
const samples = { killed: [], frozen: [], handOn: [] }
try {
  const client = await connect({ endpoints: cluster.endpoints })
  await client.createSession('bench', { protocol: 'bench', actions: { write: {} } })
  for (let round = 0; round < ROUNDS; round++) {
    samples.killed.push(await pauseAfter('SIGKILL', cluster, client))
    samples.frozen.push(await pauseAfter('SIGSTOP', cluster, client))
    samples.handOn.push(await handOnAfterKill(cluster, client, round))
  }
  await client.close()
} finally {
  await cluster.destroy()
}

const sorted = (values) => values.toSorted((a, b) => a - b)
const median = (values) => sorted(values)[values.length >> 1]
const spread = (values) =>
  `${median(values).toFixed(0)} ms (${Math.min(...values).toFixed(0)} to ${Math.max(...values).toFixed(0)})`
console.log(`${ROUNDS} rounds, ${availableParallelism()} cores, Node ${process.version}; median (range)`)
console.log(`pause, leader killed:  ${spread(samples.killed)}`)
console.log(`pause, leader frozen:  ${spread(samples.frozen)}`)
console.log(`killed / frozen:       ${(median(samples.killed) / median(samples.frozen)).toFixed(2)}`)
console.log(`killed holder's lock:  ${spread(samples.handOn)}`)
console.log(`longest / TTL:         ${(Math.max(...samples.handOn) / TTL_MS).toFixed(2)}`)
