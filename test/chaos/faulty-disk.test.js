import { mkdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { buildFaultyDisk, FaultyDisk } from '#chaos/process/faulty-disk.js'
import { Prng } from '#chaos/random.js'
import { NEEDS_FAULTY_DISK } from '../support/faulty-disk.js'
import { succeed } from '../support/programs.js'
import { temporaryFolder } from '../support/temporary.js'

const SYNCED = 'o'.repeat(8192)
const WRITTEN = 'n'.repeat(16_384)

t.test('the faulty disk', NEEDS_FAULTY_DISK, async (t) => {
  const scratch = await temporaryFolder(t)
  const folder = join(scratch, 'data')
  mkdirSync(folder)
  const disk = new FaultyDisk(buildFaultyDisk(scratch), folder, scratch)
  /** Runs a script on the disk, with `fs` and the folder's `path(name)`, and returns what it printed. */
  const run = (script) =>
    succeed([process.execPath, '--eval', `const path = (name) => process.argv[1] + '/' + name; ${script}`, folder], {
      env: disk.env,
    })
  const read = (name) => readFileSync(join(folder, name), 'latin1')

  await t.test('loses, tears or keeps what was written after the last sync', async (t) => {
    await run(`for (const name of ['a', 'b', 'c']) {
      fs.writeFileSync(path('draft'), '${SYNCED}', { flush: true })
      fs.renameSync(path('draft'), path(name))
      fs.writeFileSync(path(name), '${WRITTEN}', { flag: 'r+' })
    }
    fs.writeFileSync(path('d'), 'never synced')
    fs.writeFileSync(path('e'), 'synced', { flush: true })`)
    const fates = ['lost', 'torn', 'kept', 'lost']
    t.equal(disk.cutPower(new Prng(1), () => fates.shift()).length, 4)
    t.strictSame(['a', 'c', 'd', 'e'].map(read), [SYNCED, WRITTEN, '', 'synced'])
    const [overwritten, appended] = [read('b').slice(0, SYNCED.length), read('b').slice(SYNCED.length)]
    t.strictSame(new Set(overwritten.match(/.{512}/g)), new Set(['o'.repeat(512), 'n'.repeat(512)]))
    t.match(appended, /^n{1,8191}$/)
  })

  await t.test('fails the calls that it is told to, in its own folder only', async (t) => {
    const outcomes = (...names) =>
      run(`for (const name of ${JSON.stringify(names)}) {
        try { fs.writeFileSync(path(name), 'text', { flush: true }); console.log('ok') }
        catch ({ code, syscall }) { console.log(code + ':' + syscall) }
      }`).then((text) => text.trim().split('\n'))
    disk.fail({ code: 'ENOSPC', calls: 'writes', once: false })
    t.strictSame(await outcomes('f', '../outside', 'f'), ['ENOSPC:write', 'ok', 'ENOSPC:write'])
    disk.fail({ code: 'EIO', calls: 'syncs', once: true })
    t.strictSame(await outcomes('f', 'f'), ['EIO:fsync', 'ok'])
  })

  await t.test("fails LevelDB's writes, and keeps only its synced ones through a power cut", async (t) => {
    const open = `const db = new (require('classic-level').ClassicLevel)(path('db'))`
    const control = `process.env.FAULTY_DISK_STATE + '/control'`
    const printed = await run(`${open}; (async () => {
      await db.put('synced', '1', { sync: true })
      await db.put('unsynced', '1')
      fs.writeFileSync(${control}, Uint8Array.of(os.constants.errno.EIO), { flag: 'r+' })
      await db.put('refused', '1').catch(({ message }) => console.log(message))
    })()`)
    t.match(printed, /Input\/output error/)
    disk.cutPower(new Prng(1), () => 'lost')
    t.equal(await run(`${open}; db.keys().all().then((keys) => console.log(keys.join()))`), 'synced\n')
  })
})
