// On macOS, LevelDB's sync leaves a write in the drive's cache, and Node's sync flushes that cache. These tests claim
// to run on macOS, and check that Node syncs after LevelDB has a write and before that write is acknowledged.
import { readdirSync, readFileSync } from 'node:fs'
import { open } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { openLevelJournal } from '#src/client/workflows/level-journal.js'
import { openDataFolder } from '#src/storage/data-folder.js'
import { founded, GENESIS } from '../support/storage.js'
import { temporaryFolder } from '../support/temporary.js'

/** Returns a function that tells whether a text was in LevelDB's log when the last completed sync began. */
async function watchFlushes(t, platform, folder) {
  const real = process.platform
  Object.defineProperty(process, 'platform', { value: platform })
  const handle = await open(folder)
  const prototype = Object.getPrototypeOf(handle)
  await handle.close()
  const { sync } = prototype
  let flushed = ''
  prototype.sync = async function () {
    const logs = readdirSync(folder).filter((name) => name.endsWith('.log'))
    const written = logs.map((name) => readFileSync(join(folder, name), 'latin1')).join()
    await sync.call(this)
    flushed = written
  }
  t.teardown(() => {
    prototype.sync = sync
    Object.defineProperty(process, 'platform', { value: real })
  })
  return (text) => flushed.includes(text)
}

for (const [platform, flushes] of [
  ['darwin', true],
  ['linux', false],
]) {
  const outcome = flushes ? "flush the drive's cache" : 'need no second sync'

  t.test(`on ${platform}, a node's checkpoints and snapshots ${outcome}`, async (t) => {
    const folder = await founded(t)
    const { disk } = await openDataFolder(folder)
    const isFlushed = await watchFlushes(t, platform, join(folder, 'db'))
    const { hardState, base, checkpoint: at } = GENESIS
    await disk.write({ hardState, entries: [], checkpoint: { at, base, changes: [['a', 'in a checkpoint']] } })
    t.equal(isFlushed('in a checkpoint'), flushes)
    await disk.stage([['b', 'in a snapshot']], true)
    t.equal(isFlushed('in a snapshot'), flushes)
    await disk.close()
  })

  t.test(`on ${platform}, a worker's identity and entries ${outcome}`, async (t) => {
    const folder = await temporaryFolder(t)
    const isFlushed = await watchFlushes(t, platform, folder)
    const journal = await openLevelJournal(folder)
    t.equal(isFlushed(journal.identity), flushes)
    await journal.save({ id: [1, 2, 3] })
    t.equal(isFlushed('task:1/2/3'), flushes)
    await journal.close()
  })
}
