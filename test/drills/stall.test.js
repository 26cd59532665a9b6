import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { clientOf, spawnFor, startCluster } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

/** Long enough for a leader to be elected on a loaded machine. */
const TTL_MS = 2500
const STALLER = 'test/support/staller.js'
const KEPT = 'lost nothing, released true'

const cluster = await startCluster(t)
const folder = await temporaryFolder(t)
const rival = await clientOf(t, cluster.endpoints)

async function stall(t, name, { args = [STALLER], ...options } = {}) {
  const gate = join(folder, name)
  const plan = { name, gate, options: { endpoints: cluster.endpoints, ttl: TTL_MS, ...options } }
  const child = spawnFor(t, [process.execPath, ...args], { env: { ...process.env, STALLER: JSON.stringify(plan) } })
  const fence = Number((await child.prints(/holds (\d+)/))[1])
  const wakesTo = async (finding, stderr = /^$/) => {
    await writeFile(gate, '')
    child.process.kill('SIGCONT')
    const result = await child.result()
    t.equal(result.stdout, `holds ${fence}\n${finding}\nworks\n`)
    t.match(result.stderr, stderr)
    t.equal(result.status, 0, 'it exits by itself after close')
  }
  return { child, fence, wakesTo }
}

t.jobs = 6

t.test('a holder that is busy for three TTLs from its first grant keeps it, through a leader kill', async (t) => {
  const { wakesTo } = await stall(t, 'busy', { args: ['--input-type=module', '-e', `import './${STALLER}'`] })
  await sleep(1.5 * TTL_MS)
  await cluster.kill(await cluster.settled())
  await sleep(1.5 * TTL_MS)
  await wakesTo(KEPT)
})

t.test('so does one on a worker thread', async (t) => {
  const args = ['-e', `new worker_threads.Worker('./${STALLER}')`]
  const { wakesTo } = await stall(t, 'worker', { args })
  await sleep(2 * TTL_MS)
  await wakesTo(KEPT)
})

t.test('a holder that is stopped past its TTL is told on waking', async (t) => {
  const { child, wakesTo } = await stall(t, 'stopped')
  t.teardown(() => child.process.kill('SIGCONT'))
  child.process.kill('SIGSTOP')
  await rival.lock('stopped').acquire()
  await wakesTo('lost LEASE_LOST, released false at once')
})

t.test('a stall past maxStall loses the lease', async (t) => {
  const { wakesTo } = await stall(t, 'endless', { maxStall: TTL_MS })
  await rival.lock('endless').acquire({ timeout: '40s' })
  await wakesTo('lost LEASE_LOST, released false at once')
})

t.test('a grant that is revoked in a stall moves on, and its holder knows on waking', async (t) => {
  const { fence, wakesTo } = await stall(t, 'revoked')
  await sleep(TTL_MS)
  await rival.releaseGrant('lock/revoked', { fence, as: 'rollback' })
  await rival.lock('revoked').acquire()
  await wakesTo('lost REVOKED, released false at once')
})

t.test('a thread that cannot start costs one warning, and the client renews by itself', async (t) => {
  const program = `
    const client = await (await import('petrel')).connect(${JSON.stringify({ endpoints: cluster.endpoints, ttl: TTL_MS })})
    await client.lock('alone').run(() => new Promise((resolve) => setTimeout(resolve, ${1.5 * TTL_MS})))
    await client.close()`
  // Node's permission model refuses threads unless they are allowed.
  const permission = process.allowedNodeEnvironmentFlags.has('--permission')
    ? '--permission'
    : '--experimental-permission'
  const allowed = ['--allow-fs-read=*', '--allow-net'].filter((flag) => process.allowedNodeEnvironmentFlags.has(flag))
  const child = spawnFor(t, [process.execPath, permission, ...allowed, '--input-type=module', '-e', program])
  const { status, stderr } = await child.result()
  t.equal(status, 0)
  t.equal(stderr.match(/PetrelWarning: the renewal thread failed.*restricted/g)?.length, 1)
})
