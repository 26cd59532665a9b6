// LevelDB 1.20 can bring a deleted row back once two versions of its key lie in different table files of one db.
// That takes a compaction that keeps both versions, so these tests look for the cause as well as the result.
import { randomBytes } from 'node:crypto'
import { join } from 'node:path'
import { ClassicLevel } from 'classic-level'
import t from 'tap'
import { backendIn, openDataFolder } from '#src/storage/data-folder.js'
import { LevelDatabase } from '#src/storage/level-database.js'
import { recover } from '#src/storage/recovery.js'
import { founded, GENESIS } from '../support/storage.js'
import { temporaryFolder } from '../support/temporary.js'

const RANGE = { gte: 'k/', lt: 'k0' }
const VALUE = 'v'.repeat(1000)
const keysOf = (count) => Array.from({ length: count }, (_, at) => `k/${String(at).padStart(6, '0')}`)

/** Without compression, the size of the table files shows how many versions they hold. */
async function openDatabase(t) {
  const db = new LevelDatabase(await temporaryFolder(t), { compression: false })
  await db.open()
  const write = (keys, value) =>
    db.batch(keys.map((key) => (value === null ? { type: 'del', key } : { type: 'put', key, value })))
  const compact = () => db.compactRange('a', 'z')
  return { db, write, compact, storedBytes: () => db.approximateSize('a', 'z') }
}

t.test('an open iterator keeps its view, and does not make compactions keep old versions', async (t) => {
  const { db, write, compact, storedBytes } = await openDatabase(t)
  const keys = keysOf(3000)
  await write(keys, VALUE)
  await compact()
  await write(['k/in the memtable'], VALUE)
  const iterator = db.iterator(RANGE)
  await write(keys, 'overwritten')
  await write([...keys, 'k/in the memtable'], null)
  await compact()
  t.equal(await storedBytes(), 0, 'the compaction dropped the values together with their deletions')
  const rows = await iterator.all()
  t.equal(rows.length, keys.length + 1)
  t.ok(rows.every(([, value]) => value === VALUE))
  await db.close()
})

t.test('a range that is being cleared does not make compactions keep old versions', async (t) => {
  const { db, write, compact } = await openDatabase(t)
  await write(['a'], VALUE.repeat(100))
  await compact()
  // So many that clearing them outlasts the compaction below.
  await write(keysOf(100_000), '')
  await db.compactRange(RANGE.gte, RANGE.lt)
  const clearing = db.clear(RANGE)
  await write(['a'], null)
  await db.compactRange('a', 'b')
  await clearing
  t.ok((await db.approximateSize('a', 'b')) < VALUE.length, 'the deleted value is gone')
  t.strictSame(await db.keys().all(), [])
  await db.close()
})

const save = (disk, changes) => {
  const { hardState, base, checkpoint: at } = GENESIS
  return disk.write({ hardState, entries: [], checkpoint: { at, changes, base } })
}
const keysIn = async (reader) => (await reader.next(Infinity).finally(reader.close)).map(([key]) => key)

/** Leaves only the record `a`. Were a snapshot registered, the first table file would end between versions of a key. */
async function churnWhileReading(disk) {
  // With bytes that LevelDB escapes when it lists its files, and text that looks like such an escape.
  const keys = keysOf(5).map((key) => JSON.stringify(`${key} é \\x41`).slice(1))
  await save(disk, [['a', '1']])
  await disk.compact()
  const reader = await disk.openSnapshot()
  for (let version = 0; version < 8; version++) {
    // Random text does not compress, so the versions fill more than one file.
    await save(
      disk,
      keys.map((key) => [key, randomBytes(60_000).toString('base64')]),
    )
  }
  await save(
    disk,
    keys.map((key) => [key, null]),
  )
  await disk.compact()
  return keysIn(reader)
}

/** This compaction takes the first table file alone, and drops the deletions in it. */
async function keysAfterCompaction(disk) {
  await save(disk, [['a', '2']])
  await disk.compact()
  return keysIn(await disk.openSnapshot()).finally(() => disk.close())
}

t.test('records that come and go while a snapshot is being read stay deleted', async (t) => {
  const { disk } = await openDataFolder(await founded(t))
  t.strictSame(await churnWhileReading(disk), ['a'])
  t.strictSame(await keysAfterCompaction(disk), ['a'])
})

t.test('they also stay deleted in a folder that was written with a snapshot registered', async (t) => {
  const folder = await founded(t)
  const db = new ClassicLevel(join(folder, 'db'))
  await db.open()
  const { disk } = await recover(backendIn(folder, db, 'r+'), () => undefined)
  await churnWhileReading(disk)
  await disk.close()
  t.strictSame(await keysAfterCompaction((await openDataFolder(folder)).disk), ['a'])
})
