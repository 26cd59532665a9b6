import { readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { Child, eventually, PETREL } from '#chaos/process/child.js'
import { ProcessCluster } from '#chaos/process/cluster.js'
import { buildFaultyDisk, canBuildFaultyDisk, FAULTY_DISK_NEEDS, FaultyDisk } from '#chaos/process/faulty-disk.js'
import { signalProcess } from '#src/base/processes.js'
import { untilHealthy } from '../support/operator.js'
import { clientOf, pidOf, spawnFor } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

const NAMES = ['n1', 'n2', 'n3']
const NODE_OPTIONS = `--import=${new URL('../support/hang-on-signal.js', import.meta.url)}`
/** A watchdog that did not allow for starvation would kill within 15 s. */
const STARVED_MS = 25_000
const KILL_WITHIN_MS = 180_000
const skip = process.platform !== 'linux' && "it needs Linux's scheduler statistics"

/** Each node has a watchdog of its own, as on separate hosts. */
async function watched(t, envOf = () => ({})) {
  const dir = await temporaryFolder(t)
  const { nodes, endpoints } = await ProcessCluster.found(dir, 3)
  const [watchdogs, kills] = [{}, []]
  for (const node of nodes) {
    const env = { ...process.env, NODE_OPTIONS, ...envOf(node, dir) }
    const onLine = (line) => {
      if (line.includes('is being killed')) kills.push(JSON.parse(line))
      watchdogs[node.name].said += line
    }
    const command = [...PETREL, 'watchdog', '--config', node.configFile, '--no-revive']
    watchdogs[node.name] = Object.assign(spawnFor(t, command, { env, onLine }), { said: '' })
  }
  const said = (name, text) => eventually(() => watchdogs[name].said.includes(text), KILL_WITHIN_MS)
  await Promise.all(NAMES.map((name) => said(name, 'is serving')))
  const pids = await Promise.all(NAMES.map((name) => pidOf(dir, name)))
  async function hang(name, how) {
    await writeFile(join(dir, name, 'hang'), String(how))
    process.kill(await pidOf(dir, name), 'SIGUSR2')
  }
  return { endpoints, pids, kills, said, hang }
}

t.test('nodes that are starved of processor time are left running', { skip }, async (t) => {
  const { endpoints, pids, kills, said } = await watched(t)
  const [, core] = /Cpus_allowed_list:\s*(\d+)/.exec(await readFile('/proc/self/status', 'utf8'))
  const run = async (...command) => t.equal(await new Child(command.map(String)).exited, 0, command[0])
  for (const pid of pids) {
    await run('taskset', '--all-tasks', '--cpu-list', '--pid', core, pid)
    await run('chrt', '--all-tasks', '--idle', '--pid', 0, pid)
  }
  const spin = ['timeout', '120', 'taskset', '--cpu-list', core, 'sh', '-c', 'while :; do :; done']
  const rivals = Array.from({ length: 8 }, () => spawnFor(t, spin))
  await Promise.all([sleep(STARVED_MS), ...NAMES.map((name) => said(name, 'short of processor time'))])
  await Promise.all(rivals.map((rival) => rival.stop()))
  t.same(kills, [])
  // At idle priority, the nodes would go on starving beside any other busy test. Only root may be allowed to leave it.
  for (const pid of pids) await new Child(['chrt', '--all-tasks', '--other', '--pid', '0', `${pid}`]).exited
  await untilHealthy(endpoints, 3)
})

const withoutDisk = !canBuildFaultyDisk() && `it needs ${FAULTY_DISK_NEEDS}`
t.test('a node in a busy loop, and one whose disk is stuck, are started again', { skip: withoutDisk }, async (t) => {
  let disk
  const { endpoints, kills, said, hang } = await watched(t, ({ name, folder }, dir) =>
    name === 'n2' ? (disk = new FaultyDisk(buildFaultyDisk(dir), join(folder, 'data'), dir)).env : {},
  )
  await hang('n1', 'spin')
  await said('n1', 'is starting again')
  await untilHealthy(endpoints, 3)
  disk.stallSyncs()
  await (await clientOf(t, endpoints, { ttl: '60s' })).lock('a').acquire()
  await said('n2', 'is being killed')
  disk.heal()
  await said('n2', 'is starting again')
  await untilHealthy(endpoints, 3)
  t.same(
    kills.map(({ msg }) => msg),
    ['n1 is being killed, since it hangs', 'n2 is being killed, since its disk hangs'],
  )
  const { nodes } = await (await clientOf(t, endpoints)).status()
  t.same(
    nodes.map(({ vitals }) => vitals.recoveries?.reason),
    ['it hung, and was killed', 'its disk hung, and it was killed', undefined],
  )
})

t.test('of two silent nodes, the one that is only slow survives, and the other goes once it is back', async (t) => {
  const { endpoints, kills, said, hang } = await watched(t)
  const began = Date.now()
  await Promise.all([hang('n1', 20_000), hang('n2', Infinity)])
  await said('n1', 'no majority without it')
  await said('n2', 'is starting again')
  await untilHealthy(endpoints, 3)
  t.same(
    kills.map(({ node, time }) => [node, time - began > 20_000]),
    [['n2', true]],
  )
})

t.test('a cluster whose nodes are all stopped comes back, one node at a time', { skip }, async (t) => {
  const { endpoints, pids, kills, said } = await watched(t)
  for (const pid of pids) signalProcess(pid, 'SIGSTOP')
  await Promise.all(NAMES.map((name) => said(name, 'is starting again')))
  await untilHealthy(endpoints, 3)
  const [first, second] = kills
  t.same([first.node, second.node, second.time - first.time > 2000], ['n1', 'n2', true])
})
