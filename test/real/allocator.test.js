import { readFile } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import t from 'tap'
import { Child } from '#chaos/process/child.js'
import { ProcessCluster } from '#chaos/process/cluster.js'

const PROBE = fileURLToPath(new URL('../support/allocator-probe.js', import.meta.url))
const canRestart = process.platform === 'linux' && process.execve !== undefined
const needsRestart = { skip: !canRestart && 'only Node 22.15 or later on Linux restarts' }

async function probe({ env = {}, stdio = ['ignore', 'pipe', 'pipe'] }) {
  const child = new Child([process.execPath, '--max-old-space-size=300', PROBE, 'a b', ''], { env, stdio })
  const { status, stdout, stderr } = await child.result()
  const { pid, ...printed } = JSON.parse(stdout)
  return { status, stderr, isSameProcess: pid === child.process.pid, ...printed }
}

const UNCHANGED = {
  status: 0,
  stderr: '',
  isSameProcess: true,
  execArgv: ['--max-old-space-size=300'],
  args: ['a b', ''],
  settings: [null, null],
  hasChannel: false,
}

t.test("a node serves with the allocator's settings", needsRestart, async (t) => {
  const cluster = await ProcessCluster.start({ size: 1 })
  t.teardown(() => cluster.destroy())
  const environment = await readFile(`/proc/${cluster.children.get('n1').process.pid}/environ`, 'utf8')
  t.match(environment, /(^|\0)MALLOC_ARENA_MAX=\d+\0/)
  t.match(environment, /(^|\0)MALLOC_MMAP_THRESHOLD_=\d+\0/)
})

t.test('the restart changes nothing but the settings, and prints no warning', async (t) => {
  t.strictSame(await probe({}), { ...UNCHANGED, ...(canRestart && { settings: ['2', '131072'] }) })
})

t.test("an operator's setting is kept", needsRestart, async (t) => {
  t.strictSame(await probe({ env: { MALLOC_ARENA_MAX: '8' } }), { ...UNCHANGED, settings: ['8', '131072'] })
})

t.test('there is no second restart, even if the settings have been removed', async (t) => {
  t.strictSame(await probe({ env: { PETREL_ALLOCATOR_SET: '1' } }), UNCHANGED)
})

t.test('a process keeps its IPC channel', async (t) => {
  t.strictSame(await probe({ stdio: ['ignore', 'pipe', 'pipe', 'ipc'] }), { ...UNCHANGED, hasChannel: true })
})

t.test('a process that may not start programs goes on without the settings', needsRestart, async (t) => {
  const child = new Child([process.execPath, '--permission', '--allow-fs-read=*', PROBE], { env: {} })
  t.equal(await child.exited, 0)
  t.strictSame(JSON.parse(child.stdout).settings, [null, null])
})
