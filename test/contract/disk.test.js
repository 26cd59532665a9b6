import { readdir, stat, truncate } from 'node:fs/promises'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { Level } from 'level'
import t from 'tap'
import { seededRandom } from '#chaos/random.js'
import { DiskModel } from '#chaos/sim/disk-model.js'
import { SimStorageBackend } from '#chaos/sim/storage-backend.js'
import { backendIn, openDataFolder } from '#src/storage/data-folder.js'
import { bootstrapStorage, recover } from '#src/storage/recovery.js'
import { founded, GENESIS, MEMBER, membership } from '../support/storage.js'

/**
 * `open` gives a database and a file, and `load` the storage on top of them.
 * `tear` makes a write, and cuts the power once that share of it is on the drive.
 */
const MEDIA = {
  async LevelDB(t) {
    const folder = await founded(t)
    async function open() {
      const db = new Level(join(folder, 'db'))
      await db.open()
      return { db, file: await backendIn(folder, db, 'r+').openFile('witness') }
    }
    async function tear(write, share) {
      const { db, file } = await open()
      await write(db)
      await Promise.all([db.close(), file.close()])
      // Opening began a new log, so that write is all that it holds.
      const [log] = (await readdir(join(folder, 'db'))).filter((name) => name.endsWith('.log'))
      const path = join(folder, 'db', log)
      await truncate(path, Math.floor(share * (await stat(path)).size))
    }
    return { open, tear, load: (take) => openDataFolder(folder, take) }
  },

  async 'the simulated drive'() {
    const drive = new SimStorageBackend()
    const media = (sync = (done) => done()) => drive.open({ alive: () => true, sync, isQuick: () => true })
    await bootstrapStorage(media(), MEMBER, GENESIS, 400)
    async function open() {
      const { db, openFile } = media()
      return { db, file: await openFile('witness') }
    }
    function tear(write, share) {
      write(media(() => undefined).db)
      drive.cutPower(() => ({ 0: 'lost', 1: 'kept' })[share] ?? 'torn')
    }
    function load(take) {
      drive.cutPower(() => 'lost')
      return recover(media(), take)
    }
    return { open, tear, load }
  },
}

const RANGE = { gte: 'k/', lt: 'k0' }

function put(db, rows) {
  const batch = db.batch()
  for (const [key, value] of Object.entries(rows)) value === null ? batch.del(key) : batch.put(key, value)
  return batch.write({ sync: true })
}

async function drain(iterator) {
  const rows = []
  for (let some; (some = await iterator.nextv(2)).length > 0;) rows.push(...some)
  await iterator.close()
  return Object.fromEntries(rows)
}

/** Appends, overwrites, checkpoints, installs and abandoned transfers, as a replica could order them. */
function randomWrite(random, { hardState, base, checkpoint, entries }) {
  const between = (low, high) => low + Math.floor(random() * (high - low + 1))
  const last = entries.at(-1) ?? base
  if (hardState.term > 0 && random() < 0.5) {
    const entry = { index: last.index + 1, term: hardState.term, stamp: 0, data: 'é\n'.repeat(between(0, 60)) }
    return { staged: [], write: { hardState, entries: [entry] } }
  }
  const term = hardState.term + between(0, 1)
  const write = { hardState: { term, vote: [null, 1][between(0, 1)] }, entries: [] }
  const snapshotMetaAt = (index) => ({
    index,
    term: (entries[index - base.index - 1] ?? base).term,
    stamp: 0,
    membership,
  })
  const record = () => [`table:${between(0, 9)}`, `"é${between(0, 999)}"`]
  const staged = random() < 0.25 ? [[record(), record()], [record()], []] : []
  let next = between(Math.max(checkpoint.index, last.index - 2), last.index) + 1
  if (staged.length > 0 && random() < 0.5) {
    write.install = { index: last.index + between(1, 5), term, stamp: 0, membership, hash: 'installed' }
    next = write.install.index + 1
  } else if (random() < 0.4) {
    const changes = [record(), [record()[0], null]]
    write.checkpoint = {
      at: { ...snapshotMetaAt(next - 1), hash: 'h' },
      changes,
      base: snapshotMetaAt(checkpoint.index),
    }
  }
  for (let count = between(0, 3); count > 0; count--)
    write.entries.push({ index: next++, term, stamp: 0, data: 'a\nb' })
  return { staged, write }
}

for (const [name, create] of Object.entries(MEDIA)) {
  t.test(`${name} keeps rows in key order, within a range, and apart from later writes`, async (t) => {
    const { db, file } = await (await create(t)).open()
    await put(db, { 'k/b': '2', 'k/': '0', k0: 'past', k: 'before', 'k/a': 'é', 'k/gone': 'x' })
    await put(db, { 'k/gone': null })
    const before = db.iterator(RANGE)
    await put(db, { 'k/c': '3' })
    await db.clear({ gte: 'k/a', lt: 'k/c' })
    t.equal(JSON.stringify(await drain(before)), '{"k/":"0","k/a":"é","k/b":"2"}')
    t.strictSame(await drain(db.iterator(RANGE)), { 'k/': '0', 'k/c': '3' })
    t.strictSame([await db.get('k0'), await db.get('k/a')], ['past', undefined])
    await t.rejects(async () => before.nextv(1), 'a closed iterator cannot be read')
    await Promise.all([db.close(), file.close()])
  })

  t.test(`${name} shows the next process what the last one wrote and never synced`, async (t) => {
    const { open } = await create(t)
    const first = await open()
    const expected = await first.file.read()
    expected.write('abc', 2)
    await put(first.db, { 'k/a': '1' })
    await first.db.clear(RANGE)
    first.file.write(Buffer.from('abc'), 2)
    await Promise.all([first.db.close(), first.file.close()])
    const { db, file } = await open()
    t.strictSame([await db.get('k/a'), await file.read()], [undefined, expected])
    await Promise.all([db.close(), file.close()])
  })

  t.test(`${name} drops a torn batch whole, and keeps what came before`, async (t) => {
    const { open, tear } = await create(t)
    // Larger than a block of LevelDB's log, so some cuts leave whole blocks of the batch behind.
    const rowsOf = (letter) => ({ 'k/a': letter.repeat(40_000), 'k/b': letter.repeat(40_000) })
    await tear((db) => put(db, rowsOf('o')), 1)
    for (const share of [0, 0.0001, 0.3, 0.6, 0.9999, 1]) {
      await tear((db) => put(db, rowsOf('n')), share)
      const { db, file } = await open()
      t.ok(isDeepStrictEqual(await drain(db.iterator(RANGE)), rowsOf(share === 1 ? 'n' : 'o')), `cut at ${share}`)
      await Promise.all([db.close(), file.close()])
    }
  })

  t.test(`storage on ${name} holds what the Disk interface means, through writes and restarts`, async (t) => {
    const { load } = await create(t)
    const platter = new DiskModel(GENESIS)
    const random = seededRandom(1)
    for (let run = 0; run < 25; run++) {
      const records = []
      const { disk, stored } = await load((some) => records.push(...some))
      const before = platter.load()
      t.strictSame({ ...stored, records }, before)
      const reader = await disk.openSnapshot()
      const writes = []
      for (let count = 0; count < 8; count++) {
        const { staged, write } = randomWrite(random, platter.load())
        for (const side of [disk, platter]) {
          writes.push(...staged.map((records, at) => side.stage(records, at === 0)), side.write(write))
        }
      }
      await Promise.all(writes)
      t.strictSame([reader.checkpoint, await reader.next(Infinity)], [before.checkpoint, before.records])
      await reader.close()
      await disk.close()
    }
  })
}
