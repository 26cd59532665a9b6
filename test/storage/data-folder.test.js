import { createHash } from 'node:crypto'
import { cp, open, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { Level } from 'level'
import t from 'tap'
import { Platter } from '#chaos/sim/platter.js'
import { seededRandom } from '#chaos/sim/random.js'
import { genesis } from '#src/replica/genesis.js'
import { createDataFolder, openDataFolder } from '#src/storage/data-folder.js'
import { seal } from '#src/storage/seal.js'
import { membersOf } from '../support/raft-group.js'
import { temporaryFolder } from '../support/temporary.js'

const GENESIS = genesis(membersOf([1]))
const { membership } = GENESIS.base
const HARD_STATE = { term: 1, vote: 1 }

async function founded(t) {
  const folder = join(await temporaryFolder(t), 'data')
  await createDataFolder(folder, { cluster: 'c', id: 1, name: 'n1' }, new Uint8Array(4), GENESIS)
  return folder
}

async function load(folder) {
  const { stored, disk } = await openDataFolder(folder)
  await disk.close()
  return stored
}

/** Appends, overwrites, checkpoints, installs and abandoned transfers, as a replica could order them. */
function randomWrite(random, { hardState, base, checkpoint, entries }) {
  const between = (low, high) => low + Math.floor(random() * (high - low + 1))
  const last = entries.at(-1) ?? base
  const term = hardState.term + between(0, 1)
  const write = { hardState: { term, vote: [null, 1][between(0, 1)] }, entries: [] }
  const prefixAt = (index) => ({ index, term: (entries[index - base.index - 1] ?? base).term, stamp: 0, membership })
  const record = () => [`table:${between(0, 9)}`, `"é${between(0, 999)}"`]
  const staged = random() < 0.25 ? [[record(), record()], [record()], []] : []
  let next = between(Math.max(checkpoint.index, last.index - 2), last.index) + 1
  if (staged.length > 0 && random() < 0.5) {
    write.install = { index: last.index + between(1, 5), term, stamp: 0, membership, hash: 'installed' }
    next = write.install.index + 1
  } else if (random() < 0.4) {
    const changes = [record(), [record()[0], null]]
    write.checkpoint = { at: { ...prefixAt(next - 1), hash: 'h' }, changes, base: prefixAt(checkpoint.index) }
  }
  for (let count = between(0, 3); count > 0; count--)
    write.entries.push({ index: next++, term, stamp: 0, data: 'a\nb' })
  return { staged, write }
}

t.test('LevelDB and the simulated disk hold the same after the same writes and restarts', async (t) => {
  const folder = await founded(t)
  const platter = new Platter(GENESIS)
  const random = seededRandom(1)
  for (let run = 0; run < 25; run++) {
    const { disk } = await openDataFolder(folder)
    const before = platter.load()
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
    t.strictSame(await load(folder), platter.load())
  }
})

t.test('a flipped bit anywhere is reported, or has changed nothing', async (t) => {
  const folder = await founded(t)
  // Opening turns LevelDB's log into a table, so the first half ends up in one and the second half in the other.
  for (const first of [1, 101]) {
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
  for (const suffix of ['.log', '.ldb']) {
    const files = (await readdir(join(folder, 'db'))).filter((name) => name.endsWith(suffix)).sort()
    const outcomes = new Set()
    for (const position of [0.01, 0.2, 0.4, 0.6, 0.8, 0.97, 0.9995]) {
      await copyOut()
      const file = join(copy, 'db', files.at(-1))
      const bytes = await readFile(file)
      bytes[Math.floor(position * bytes.length)] ^= 4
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
  await t.rejects(load(folder), /is damaged: the database has lost its last 1 synced writes/)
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
  await db.put('meta/identity', seal('meta/identity', '{"format":2}'))
  await t.rejects(load(folder), /is in use by another process/)
  await db.close()
  await t.rejects(load(folder), /has format 2, and this version reads format 1/)
})

t.test('each write is one synced batch, and a new vote also syncs the witness', async (t) => {
  const folder = await founded(t)
  const { disk } = await openDataFolder(folder)
  const probe = await open(join(folder, 'key'))
  const batch = disk.db.batch()
  const spy = (owner, method) => t.capture(Object.getPrototypeOf(owner), method, owner[method])
  const [batches, syncs] = [spy(batch, 'write'), spy(probe, 'datasync')]
  await Promise.all([probe.close(), batch.close()])
  const entry = (index) => ({ index, term: 1, stamp: 0, data: '' })
  const at = { index: 1, term: 1, stamp: 0, membership, hash: 'h' }
  const checkpoint = { at, changes: [['table:1', '1']], base: GENESIS.base }
  await disk.write({ hardState: HARD_STATE, entries: [entry(1)] })
  await disk.write({ hardState: HARD_STATE, entries: [entry(2)], checkpoint })
  await disk.close()
  t.same(batches.args(), [[{ sync: true }], [{ sync: true }]])
  t.equal(syncs().length, 1)
})
