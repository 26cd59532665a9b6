// Measures what three real nodes keep in memory and on disk before, during and after the use of many lock names.
import { availableParallelism } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect } from 'petrel'
import { Child } from '#chaos/process/child.js'
import { ProcessCluster } from '#chaos/process/cluster.js'
import { bytesOnDisk, LONG_TIMEOUTS, USES } from '../test/support/idle-locks.js'

const NAMES = Number(process.env.NAMES ?? 100_000)
/** A node returns its spare heap 30 s after the last burst. */
const IDLE_MS = 35_000
const SAMPLE_MS = 500

/** Each figure is taken from the node for which it is highest. */
async function measure(cluster) {
  const pids = [...cluster.children.values()].map(({ process }) => process.pid)
  const { stdout } = await new Child(['ps', '-o', 'rss=', '-p', pids.join()]).result()
  const memory = 1024 * Math.max(...stdout.trim().split(/\s+/).map(Number))
  return { memory, disk: Math.max(...cluster.nodes.map(bytesOnDisk)) }
}

async function run(use) {
  const cluster = await ProcessCluster.start()
  const samples = []
  const sample = () => samples.push(measure(cluster))
  const [holder, client] = await Promise.all(
    [1, 2].map(() => connect({ endpoints: cluster.endpoints, ...LONG_TIMEOUTS })),
  )
  const sampling = setInterval(sample, SAMPLE_MS)
  try {
    // One lock stays held, so that renewals and ticks go on while everything else is idle.
    await holder.lock('kept').acquire()
    sample()
    await use(client, NAMES, sample)
    await sleep(IDLE_MS)
    sample()
    return await Promise.all(samples)
  } finally {
    clearInterval(sampling)
    await Promise.all([holder.close(), client.close()])
    await cluster.destroy()
  }
}

const megabytes = (bytes) => `${(bytes / 2 ** 20).toFixed(2)} MiB`

console.log(`${NAMES} names, ${availableParallelism()} cores, Node ${process.version}; after ${IDLE_MS / 1000} s idle`)
for (const [name, use] of Object.entries(USES)) {
  const samples = await run(use)
  for (const what of ['memory', 'disk']) {
    const values = samples.map((sample) => sample[what])
    const [before, peak, after] = [values[0], Math.max(...values), values.at(-1)]
    const sizes = `before ${megabytes(before)}, peak ${megabytes(peak)}, after ${megabytes(after)}`
    const ratios = `after / peak ${(after / peak).toFixed(3)}, after / before ${(after / before).toFixed(2)}`
    console.log(`${`${name}, ${what}:`.padEnd(27)}${sizes}; ${ratios}`)
  }
}
