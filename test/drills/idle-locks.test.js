import { join } from 'node:path'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { openDataFolder } from '#src/storage/data-folder.js'
import { bytesOnDisk, LONG_TIMEOUTS, USES } from '../support/idle-locks.js'
import { clientOf, startCluster } from '../support/real.js'

const NAMES = Number(process.env.NAMES ?? 4000)
/** Long enough for the names to overflow the journal into LevelDB. */
const PREFIX = 'order-'.repeat(60)
/** The last seconds of the log, and LevelDB's own notes on the files that it has made and deleted. */
const LEFT_OVER_BYTES = 64 * 1024

t.test(`after ${NAMES} lock names go idle, each node shrinks back and a reused name gets a higher fence`, async (t) => {
  const cluster = await startCluster(t)
  const [holder, client] = await Promise.all([1, 2].map(() => clientOf(t, cluster.endpoints, LONG_TIMEOUTS)))
  const kept = await holder.lock('kept').acquire()
  const limit = Math.max(...cluster.nodes.map(bytesOnDisk)) + LEFT_OVER_BYTES
  for (const [name, use] of Object.entries(USES)) {
    await use(
      client,
      NAMES,
      () => t.ok(Math.max(...cluster.nodes.map(bytesOnDisk)) > 2 * limit, `${name}: it grew`),
      PREFIX,
    )
    await eventually(() => cluster.nodes.every((node) => bytesOnDisk(node) < limit))
  }
  t.equal(kept.signal.aborted, false)

  await Promise.all(cluster.nodes.map(({ name }) => cluster.kill(name)))
  for (const { name, folder } of cluster.nodes) {
    const records = []
    const { disk } = await openDataFolder(join(folder, 'data'), (some) => records.push(...some))
    await disk.close()
    const tables = records.map(([key]) => key.split(':')[0])
    // A client that had to ask twice for its lease leaves a spare one, until its TTL.
    const others = tables.filter((table) => table !== 'lease')
    t.same(others, ['calendar', 'counters', 'heaps', 'request', 'session', 'settings'], name)
  }
  await Promise.all(cluster.nodes.map(({ name }) => cluster.serve(name)))
  await cluster.settled()
  const { fence } = await client.lock(`${PREFIX}0`).acquire()
  t.equal(fence, kept.fence + 2 * NAMES + 1)
  await Promise.all([holder.close(), client.close()])
})
