import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'

const AT_A_TIME = 250
/** Options for a client, so that a loaded machine slows a run and does not end it. */
export const LONG_TIMEOUTS = { ttl: '60s', retryFor: '60s' }

async function forEachName(count, visit) {
  let next = 0
  const lane = async () => {
    while (next < count) await visit(next++)
  }
  await Promise.all(Array.from({ length: AT_A_TIME }, lane))
}

/** Ways to use `count` lock names and leave them idle. Each calls `atPeak` when it takes up the most. */
export const USES = {
  async 'one after another'(client, count, atPeak, prefix = 'order-') {
    await forEachName(count, (at) => client.lock(prefix + at).run(() => undefined))
    await atPeak()
  },
  async 'all held at once'(client, count, atPeak, prefix = 'order-') {
    const grants = []
    await forEachName(count, async (at) => (grants[at] = await client.lock(prefix + at).acquire()))
    await atPeak()
    await forEachName(count, (at) => grants[at].release())
  },
}

/** Of LevelDB alone, since the other files keep their size. It may delete a file between the listing and the look at it. */
export function bytesOnDisk({ folder }) {
  const paths = readdirSync(join(folder, 'data/db')).map((name) => join(folder, 'data/db', name))
  const files = paths.map((path) => statSync(path, { throwIfNoEntry: false })).filter((found) => found?.isFile())
  return files.reduce((sum, { size }) => sum + size, 0)
}
