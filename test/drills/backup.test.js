import { readdir, readFile, stat, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { freePorts } from '#chaos/process/cluster.js'
import { readBackup } from '#src/setup/restore-source.js'
import { jsonOf } from '../support/operator.js'
import { clientOf, petrelFor, startCluster, untilReady } from '../support/real.js'
import { COUNTER } from '../support/sim.js'
import { temporaryFolder } from '../support/temporary.js'

const folder = await temporaryFolder(t)
const file = join(folder, 'petrel.bak')
const ODD_NAME = 'tab\t, newline\n, \u2028 and 😀'

t.test(
  'a restored backup has its sessions, quotas and owner holds, and fences above all of the old cluster',
  async (t) => {
    const old = await startCluster(t)
    const petrel = petrelFor(t, old.endpoints)
    const client = await clientOf(t, old.endpoints, { ttl: '4s' })
    await client.createSession(ODD_NAME, COUNTER, { force: true })
    await client.action(ODD_NAME, 'add').fire()
    const owned = await client.lock('owned').acquire({ owner: 'node-1' })
    await client.setQuota('rate/api-*', { limit: 5, per: '30d', maxWaiters: 7 })
    await client.rate('api-1', { cost: 4 }).fire()
    await client.lock('plain').acquire()
    client
      .lock('plain')
      .acquire()
      .catch(() => undefined)
    await client.action(ODD_NAME, 'add').fire()
    t.match(await jsonOf(petrel('backup', file, '--json')), { sessions: 4, waiters: 1 })
    t.equal((await stat(file)).mode & 0o077, 0)
    let lastFence
    for (let count = 0; count < 50; count++) lastFence = (await client.lock('later').fire()).fence
    await client.close()
    await old.destroy()

    const dir = join(folder, 'restored')
    await jsonOf(petrel('restore', file, '--dir', dir, '--nodes', '1', '--json'))
    t.match(await petrel('restore', file, '--dir', dir).result(), { status: 1, stderr: /holds a cluster already/ })
    t.match((await readBackup(file)).machine.views.describe('lock/plain'), { holders: [{}], waiters: [{}] })
    const up = petrel('up', '--dir', dir, '--port', `${await freePorts(1)}`, '--no-watchdog')
    const heir = await clientOf(t, await untilReady(up))
    t.equal((await heir.getSession(ODD_NAME)).marking.total, 2)
    t.same(await heir.listQuotas(), [{ pattern: 'rate/api-*', limit: 5, per: 30 * 86_400_000, maxWaiters: 7 }])
    t.equal(await heir.rate('api-1', { cost: 2 }).tryAcquire(), undefined, 'what was spent is still spent')
    t.ok(await heir.rate('api-2', { cost: 5 }).tryAcquire(), 'the quota gives its numbers to a new rate')
    const { fence } = await heir.lock('plain').acquire()
    t.ok(fence > lastFence && Number.isSafeInteger(fence), `${fence} is above ${lastFence}`)
    t.equal(await heir.lock('owned').tryAcquire(), undefined, 'the old lease has run out, and the hold has not')
    t.equal((await heir.lock('owned').acquire({ owner: 'node-1' })).fence, owned.fence)
  },
)

t.test('a backup with any flipped bit, or cut anywhere, is refused', async (t) => {
  const bytes = await readFile(file)
  const damaged = join(folder, 'damaged.bak')
  const outcomes = new Set()
  for (let at = 0; at < bytes.length; at += 7) {
    const flipped = Buffer.from(bytes)
    flipped[at] ^= 1 << (at % 8)
    for (const variant of [flipped, bytes.subarray(0, bytes.length - 1 - at)]) {
      await writeFile(damaged, variant)
      outcomes.add(
        await readBackup(damaged, 'it').then(
          () => 'accepted',
          ({ message }) => message,
        ),
      )
    }
  }
  t.same([...outcomes].sort(), ['it is damaged or cut short: it fails its checksum', 'it is not a Petrel backup'])

  await writeFile(damaged, bytes.subarray(0, -30))
  const petrel = petrelFor(t, [`127.0.0.1:${await freePorts(1)}`])
  const refusal = { status: 1, stderr: /^petrel: .*damaged.bak is damaged or cut short/ }
  t.match(await petrel('restore', damaged, '--dir', join(folder, 'never')).result(), refusal)
  t.match(await petrel('backup', file).result(), { status: 1, stderr: /no node gave a backup: .*nothing is listening/ })
  t.match(await petrel('backup', join(folder, 'restored/n1/node.yaml')).result(), { stderr: /is not a Petrel backup/ })
  t.same([(await readdir(folder)).sort(), await readFile(file)], [['damaged.bak', 'petrel.bak', 'restored'], bytes])
})
