import { createHash } from 'node:crypto'
import { cp, open, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { Level } from 'level'
import t from 'tap'
import { withChecksum } from '#src/base/checksum.js'
import { openDataFolder } from '#src/storage/data-folder.js'
import { WAL_BYTES } from '#src/storage/wal.js'
import { founded, GENESIS, membership } from '../support/storage.js'

const HARD_STATE = { term: 1, vote: 1 }
const append = (index, data = '') => ({ hardState: HARD_STATE, entries: [{ index, term: 1, stamp: 0, data }] })

async function load(folder) {
  const { stored, disk } = await openDataFolder(folder)
  await disk.close()
  return stored
}

t.test('a flipped bit anywhere is reported, or has changed nothing', async (t) => {
  const folder = await founded(t)
  // Opening moves the journal to LevelDB's log, and that log to a table, so each of the three ends up with a part.
  for (const first of [1, 101, 201]) {
    const { disk } = await openDataFolder(folder)
    for (let index = first; index < first + 100; index++) {
      const data = createHash('shake256', { outputLength: 300 }).update(String(index)).digest('base64')
      await disk.write({ hardState: HARD_STATE, entries: [{ index, term: 1, stamp: 0, data }] })
    }
    await disk.close()
  }
  const copy = `${folder}-copy`
  const copyOut = () => rm(copy, { recursive: true, force: true }).then(() => cp(folder, copy, { recursive: true }))
  await copyOut()
  const whole = JSON.stringify(await load(copy))
  for (const suffix of ['journal', '.log', '.ldb']) {
    const files = (await readdir(folder, { recursive: true })).filter((name) => name.endsWith(suffix)).sort()
    const outcomes = new Set()
    for (const position of [0.01, 0.2, 0.4, 0.6, 0.8, 0.97, 0.9995]) {
      await copyOut()
      const file = join(copy, files.at(-1))
      const bytes = await readFile(file)
      bytes[Math.floor(position * bytes.findLastIndex((byte) => byte !== 0))] ^= 4
      await writeFile(file, bytes)
      const judge = (stored) => (JSON.stringify(stored) === whole ? 'whole' : 'silently wrong')
      outcomes.add(await load(copy).then(judge, ({ message }) => (/is damaged: /.test(message) ? 'reported' : message)))
    }
    outcomes.delete('whole')
    t.same([...outcomes], ['reported'], suffix)
  }
})

t.test('a database that has lost its last vote is caught by the witness', async (t) => {
  const folder = await founded(t)
  await cp(join(folder, 'db'), join(folder, 'older'), { recursive: true })
  const { disk } = await openDataFolder(folder)
  await disk.write({ hardState: HARD_STATE, entries: [] })
  await disk.close()
  await rm(join(folder, 'db'), { recursive: true })
  await cp(join(folder, 'older'), join(folder, 'db'), { recursive: true })
  await t.rejects(load(folder), /is damaged: the log has lost its last 1 synced writes/)
})

t.test('after one write fails, no later write is made', async (t) => {
  const folder = await founded(t)
  const { disk } = await openDataFolder(folder)
  await t.rejects(disk.write({ hardState: HARD_STATE, install: GENESIS.checkpoint, entries: [] }))
  await t.rejects(disk.write({ hardState: HARD_STATE, entries: [] }))
  await disk.close()
  t.equal((await load(folder)).hardState.term, 0)
})

t.test('a folder that is empty, in use or of a newer format is refused by name, and its key is private', async (t) => {
  const folder = await founded(t)
  t.equal((await stat(join(folder, 'key'))).mode & 0o077, 0)
  await t.rejects(load(`${folder}-none`), /holds no Petrel data/)
  const db = new Level(join(folder, 'db'))
  await db.put('meta/identity', withChecksum('meta/identity', '{"format":99}'))
  await t.rejects(load(folder), /is in use by another process/)
  await db.close()
  await t.rejects(load(folder), /has format 99, and this version reads format 4/)
})

t.test('a vote or a checkpoint is one synced batch, and an append is one sync of the journal', async (t) => {
  const folder = await founded(t)
  const { disk } = await openDataFolder(folder)
  const probe = await open(join(folder, 'key'))
  const batch = disk.db.batch()
  const spy = (owner, method) => t.capture(Object.getPrototypeOf(owner), method, owner[method])
  const [batches, syncs] = [spy(batch, 'write'), spy(probe, 'datasync')]
  await Promise.all([probe.close(), batch.close()])
  const at = { index: 1, term: 1, stamp: 0, membership, hash: 'h' }
  const checkpoint = { at, changes: [['table:1', '1']], base: GENESIS.base }
  const costOf = (write) => disk.write(write).then(() => [batches.args(), syncs().length])
  t.same(await costOf(append(1)), [[[{ sync: true }]], 1], 'the vote also syncs the witness')
  t.same(await costOf(append(2)), [[], 1])
  t.same(await costOf({ ...append(3), checkpoint }), [[[{ sync: true }]], 0])
  await disk.close()
})

t.test('entries outlive the journal filling up, an entry larger than it, and restarts', async (t) => {
  const folder = await founded(t)
  const written = []
  for (const sizes of [[1, 0.4, 0.4, 0.4, 0.1], [1.5, 0.1], [0.3]]) {
    const { disk } = await openDataFolder(folder)
    for (const share of sizes) {
      const write = append(written.length + 1, 'é'.repeat((share * WAL_BYTES) / 2 + 1))
      written.push(...write.entries)
      await disk.write(write)
    }
    await disk.close()
    t.ok(isDeepStrictEqual((await load(folder)).entries, written))
    t.equal((await stat(join(folder, 'journal'))).size, WAL_BYTES)
  }
})

t.test('a node stands still only for a plain append, on a journal whose syncs have been quick', async (t) => {
  let [now, syncMs, index] = [0, 1, 0]
  t.capture(performance, 'now', () => (now += syncMs))
  const folder = await founded(t)
  const { disk } = await openDataFolder(folder)
  async function appendsUntilQuick() {
    const from = index
    while (!disk.writeNow(append(++index))) await disk.write(append(index))
    return index - from
  }
  t.ok((await appendsUntilQuick()) > 30)
  t.equal(disk.writeNow({ ...append(index + 1), hardState: { term: 2, vote: 2 } }), false)
  const inFlight = disk.write(append(++index))
  t.equal(disk.writeNow(append(index + 1)), false)
  await inFlight
  syncMs = 50
  t.equal(await appendsUntilQuick(), 1)
  syncMs = 1
  t.ok((await appendsUntilQuick()) > 30, 'one slow sync ends the trust')
  await disk.close()
  t.equal((await load(folder)).entries.length, index)
})
