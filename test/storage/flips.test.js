import { execFileSync } from 'node:child_process'
import { cp, readdir, readFile, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { Prng } from '#chaos/random.js'
import { StateHash } from '#src/machine/core/state-hash.js'
import { Machine } from '#src/machine/machine.js'
import { openVerified, verified } from '#src/replica/apply.js'
import { openDataFolder } from '#src/storage/data-folder.js'
import { isCorruption } from '#src/storage/folder-status.js'
import { DISK_FORMAT_VERSION } from '#src/storage/layout.js'
import { scrub } from '#src/storage/scrubber.js'
import { temporaryFolder } from '../support/temporary.js'

const FLIPS_PER_FILE = Number(process.env.SEEDS ?? 20)
const folder = await temporaryFolder(t)
execFileSync('tar', ['xzf', `test/fixtures/disk-${DISK_FORMAT_VERSION}.tar.gz`, '-C', folder])
const [original, copy] = [join(folder, 'data'), join(folder, 'copy')]
const files = (await readdir(original, { recursive: true })).filter((name) => !/^db(\/LOCK)?$/.test(name))

/** What a node would start with, after `harm` has had its way with a copy of the folder. */
async function outcomeOf(harm) {
  await rm(copy, { recursive: true, force: true })
  await cp(original, copy, { recursive: true })
  await harm()
  try {
    const records = []
    const { disk, ...loaded } = await openDataFolder(copy, (some) => records.push(...some))
    await disk.close()
    verified(new Machine(records), loaded.stored.checkpoint)
    return JSON.stringify([loaded, records])
  } catch (error) {
    return isCorruption(error) ? 'damaged' : error.message
  }
}
const whole = await outcomeOf(() => undefined)

t.test('a flipped bit in any file is damage, which the watchdog heals, or has changed nothing', async (t) => {
  const prng = new Prng(1)
  for (const name of files) {
    const bytes = await readFile(join(original, name))
    const used = bytes.findLastIndex((byte) => byte !== 0) + 1
    const outcomes = new Set()
    for (let count = 0; count < FLIPS_PER_FILE; count++) {
      const flipped = Buffer.from(bytes)
      // Behind the journal's first records lie stale ones, which may be most of it.
      flipped[Math.floor(prng.next() * (count % 2 === 0 ? used : Math.min(used, 128)))] ^=
        1 << Math.floor(prng.next() * 8)
      outcomes.add(await outcomeOf(() => writeFile(join(copy, name), flipped)))
    }
    outcomes.delete(whole)
    // The witness has two copies, of which one is enough.
    t.same([...outcomes], name === 'witness' ? [] : ['damaged'], name)
  }
})

t.test('so is a file that is missing or empty', async (t) => {
  for (const name of files) {
    t.equal(await outcomeOf(() => rm(join(copy, name))), 'damaged', `no ${name}`)
    t.equal(await outcomeOf(() => writeFile(join(copy, name), '')), 'damaged', `an empty ${name}`)
  }
})

t.test('a record that goes bad or missing under a running node is found when the state is read', async (t) => {
  await outcomeOf(() => undefined)
  const { disk } = await openDataFolder(copy)
  const scrubbing = () => scrub(() => openVerified(disk, new StateHash()), new AbortController().signal, 1)
  const [key] = await disk.db.keys({ gte: 'state/', limit: 1 }).all()
  await disk.db.put(key, `${await disk.db.get(key)} `)
  await t.rejects(scrubbing(), /fails its checksum/)
  await disk.db.del(key)
  await t.rejects(scrubbing(), /has the hash/)
  await disk.close()
})
