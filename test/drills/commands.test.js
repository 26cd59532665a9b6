import { readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { clientOf, isRunning, petrelFor, startCluster } from '../support/real.js'

const cluster = await startCluster(t)
const petrel = petrelFor(t, cluster.endpoints)
const client = await clientOf(t, cluster.endpoints)
const json = async (...args) => JSON.parse((await petrel(...args, '--json').result()).stdout)

/** An `exec` whose command has started a child, which `timeout` puts in a process group of its own. */
async function holding(lock, ...flags) {
  const script = `timeout 100 sh -c 'echo $PETREL_FENCE $$; exec sleep 100' & wait`
  const exec = petrel('exec', '--lock', lock, ...flags, '--', 'sh', '-c', script)
  const [, fence, pid] = await exec.prints(/(\d+) (\d+)\n/)
  return { exec, fence: Number(fence), gone: () => eventually(async () => !(await isRunning(pid))) }
}

t.test('status names the leader and describes each node', async (t) => {
  const { leader, nodes } = await json('status')
  t.same(Object.keys(nodes[0]).slice(0, 8), [
    'id',
    'endpoint',
    'reachable',
    'voter',
    'role',
    'term',
    'applied',
    'stateHash',
  ])
  t.match(
    nodes.find(({ id }) => id === leader),
    { role: 'leader', reachable: true, voter: true },
  )
  t.match((await petrel('status').result()).stdout, /^leader: n\d\nNODE .*\nn1 /)
})

t.test('sessions are created, listed and shown, and a parked grant is released', async (t) => {
  await json('session', 'create', 'prod', 'examples/deploys.yaml', '--param', 'parallel=5')
  const grant = await client.action('prod', 'migrate').acquire({ label: '\x1b[2J\nforged' })
  await grant.abort()
  t.match(await json('session', 'list'), [{ name: 'prod', protocol: 'deploys', holders: 1 }])
  t.match(await json('session', 'show', 'prod'), { marking: { slots: 5, schema: 0 }, holders: [{ parked: true }] })
  t.match((await petrel('session', 'show', 'prod').result()).stdout, '\\u001b[2J\\u000aforged')
  t.match(await json('session', 'release', 'prod', '--fence', `${grant.fence}`, '--as', 'rollback'), { moved: true })
  t.same((await client.getSession('prod')).holders, [])
  t.match(await petrel('session', 'show', 'none').result(), { status: 1, stderr: /^petrel: NOT_FOUND/ })
})

t.test('exec passes on arguments as they are, and the exit status', async (t) => {
  const run = (...command) => petrel('exec', '--lock', 'a', '--', ...command).result()
  t.same(await run('printf', '%s|', '$HOME; x', '--lock'), { status: 0, stdout: '$HOME; x|--lock|', stderr: '' })
  t.equal((await run('sh', '-c', 'exit 7')).status, 7)
  t.match(await run('no-such-command'), { status: 127, stderr: /no such command/ })
  await writeFile(join(cluster.dir, 'plain'), '')
  t.equal((await run(join(cluster.dir, 'plain'))).status, 126)
  t.ok(await client.lock('a').tryAcquire())
})

t.test('exec times out with 124, naming the holder, and forwards a signal to the group', async (t) => {
  const { exec, gone } = await holding('b', '--label', 'backup')
  const late = await petrel('exec', '--lock', 'b', '--timeout', '100ms', '--', 'echo', 'ran').result()
  t.match(late, { status: 124, stdout: /^$/, stderr: /held by "backup"/ })
  t.equal(await exec.stop('SIGTERM'), 143)
  await gone()
  t.ok(await client.lock('b').tryAcquire())
})

t.test("a killed holder's command dies with it, and its lock moves on", async (t) => {
  const { exec, fence, gone } = await holding('c', '--ttl', '2s')
  const next = client.lock('c').acquire({ timeout: '30s' })
  await exec.stop('SIGKILL')
  await gone()
  t.ok((await next).fence > fence)
})

t.test('the command of a frozen exec is killed meanwhile, and exec exits 125 on waking', async (t) => {
  const { exec, gone } = await holding('d', '--ttl', '2s')
  exec.process.kill('SIGSTOP')
  await Promise.all([client.lock('d').acquire({ timeout: '30s' }), gone()]).finally(() => exec.process.kill('SIGCONT'))
  t.match(await exec.result(), { status: 125, stderr: /LEASE_LOST/ })
})

t.test('a command runs past its TTL, but not without its guard', async (t) => {
  t.equal((await petrel('exec', '--lock', 'f', '--ttl', '2s', '--', 'sleep', '4.5').result()).status, 0)
  const { exec, gone } = await holding('f')
  const { pid } = exec.process
  const [guard] = (await readFile(`/proc/${pid}/task/${pid}/children`, 'utf8')).split(' ')
  process.kill(Number(guard), 'SIGKILL')
  t.match(await exec.result(), { status: 125, stderr: /the process that guards it/ })
  await gone()
})

for (const [victim, pid, status] of [
  ['exec', '$grandparent', 'SIGKILL'],
  ['guard', '$PPID', 125],
]) {
  t.test(`a command whose ${victim} dies in its first instant is killed`, async (t) => {
    const script = `echo $$; read _ _ _ grandparent _ < /proc/$PPID/stat; kill -9 ${pid}; exec sleep 100`
    const exec = petrel('exec', '--lock', `first-${victim}`, '--', 'sh', '-c', script)
    const [, command] = await exec.prints(/(\d+)\n/)
    await eventually(async () => !(await isRunning(command)))
    await exec.result()
    t.equal(exec.process.signalCode ?? exec.process.exitCode, status)
  })
}

t.test('a stopped guard does not keep the lock', async (t) => {
  const exec = petrel('exec', '--lock', 'g', '--ttl', '2s', '--', 'sh', '-c', 'kill -STOP $PPID; exit 4')
  t.equal((await exec.result()).status, 4)
})

t.test('a signal reaches a command that leads a group of its own', async (t) => {
  const script = 'trap "exit 5" TERM; echo up; sleep 100 & wait'
  const exec = petrel('exec', '--lock', 'g', '--', 'timeout', '100', 'sh', '-c', script)
  await exec.prints(/up/)
  t.equal(await exec.stop('SIGTERM'), 5)
})

t.test('a command gets to clean up when its guard is sent SIGTERM too', async (t) => {
  const script = 'trap "sleep 0.2; echo cleaned; exit 3" TERM; echo $PPID; sleep 100 & wait'
  const exec = petrel('exec', '--lock', 'h', '--', 'sh', '-c', script)
  const [, guard] = await exec.prints(/(\d+)\n/)
  process.kill(Number(guard), 'SIGTERM')
  exec.process.kill('SIGTERM')
  t.match(await exec.result(), { status: 3, stdout: /cleaned/ })
})

t.test('a flag without its value, or a misspelt one, is one error and runs nothing', async (t) => {
  for (const flags of [
    ['--lock'],
    ['--lock', '--timeout', '1s'],
    ['--lock', 'e', '--label'],
    ['--lock', 'e', '--tll'],
  ]) {
    const result = await petrel('exec', ...flags, '--', 'echo', 'ran').result()
    t.match(result, { status: 1, stdout: /^$/, stderr: /^petrel: .*(value is missing|unknown option).*\n$/ })
  }
})
