import { appendFile, cp, readdir, readFile, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { Child, eventually } from '#chaos/process/child.js'
import { Machine } from '#src/machine/machine.js'
import { openDataFolder } from '#src/storage/data-folder.js'
import { hashesOf, numberIn, startLoad, startUp, untilHealthy } from '../support/operator.js'
import { clientOf, isRunning, petrelFor, startCluster } from '../support/real.js'
import { COUNTER } from '../support/sim.js'

const NAMES = ['n1', 'n2', 'n3']
const checkpointOften = (dir) =>
  Promise.all(NAMES.map((name) => appendFile(join(dir, name, 'node.yaml'), 'checkpointEntries: 50\n')))

async function flipIn(folder, pattern, share) {
  const file = join(
    folder,
    (await readdir(folder, { recursive: true }))
      .filter((name) => pattern.test(name))
      .sort()
      .at(-1),
  )
  const bytes = await readFile(file)
  bytes[Math.floor(share * bytes.findLastIndex((byte) => byte !== 0))] ^= 8
  await writeFile(file, bytes)
}

t.test('under load, each kind of damage to the leader heals unaided, with the same name and ports', async (t) => {
  const { dir, up, endpoints } = await startUp(t, { prepare: checkpointOften })
  const load = await startLoad(t, endpoints)
  /** The node is frozen meanwhile, so that it writes nothing over the damage. */
  const atRest = (damage) => async (folder, pid) => {
    process.kill(pid, 'SIGSTOP')
    await damage(join(folder, 'data'))
    process.kill(pid, 'SIGKILL')
  }
  const DAMAGE = {
    "a flipped bit in LevelDB's log": atRest((data) => flipIn(data, /\.log$/, 0.1)),
    'a flipped bit in the key': atRest((data) => flipIn(data, /^key$/, 0.3)),
    'data that is wiped under a running node': (folder) => rm(join(folder, 'data'), { recursive: true, maxRetries: 5 }),
    "a node's whole folder that is wiped": (folder) => rm(folder, { recursive: true, maxRetries: 5 }),
  }
  for (const [kind, inflict] of Object.entries(DAMAGE)) {
    await load.progress()
    const { leader, members, lastId } = await load.client.admin.members()
    await inflict(join(dir, leader), await numberIn(dir, leader, 'pid'))
    const began = performance.now()
    await up.prints(new RegExp(`${leader} has joined again as member ${lastId + 1}\\b`))
    await untilHealthy(endpoints, 3)
    t.comment(`${kind}: healed in ${((performance.now() - began) / 1000).toFixed(1)} s`)
    const { endpoint, peer } = members.find(({ id }) => id === leader)
    t.match((await load.client.admin.members()).members.at(-1), { id: leader, endpoint, peer, state: 'voter' }, kind)
    if (kind.includes('flipped'))
      t.match((await readdir(join(dir, leader))).join(), /data\.damaged-/, 'it is set aside')
  }
  await load.finish()
  t.equal((await hashesOf(endpoints)).size, 1)
})

t.test('the watchdog restarts a dead and a hung node, nodes restart it, and Ctrl-C stops everything', async (t) => {
  const { dir, up, endpoints, petrel } = await startUp(t)
  const load = await startLoad(t, endpoints)
  const successorOf = (pid, ...file) => eventually(async () => ![pid, NaN].includes(await numberIn(dir, ...file)))
  const strike = async (signal, ...file) => {
    const pid = await numberIn(dir, ...file)
    process.kill(pid, signal)
    await successorOf(pid, ...file)
    await untilHealthy(endpoints, 3)
    return pid
  }
  await strike('SIGKILL', 'n1', 'pid')
  await up.prints(/n1 is serving: it verified a checkpoint at entry \d+ and [1-9]\d* log entries/)
  t.match(await petrel('watchdog', '--dir', dir).result(), { status: 1, stderr: /a watchdog is running already/ })

  // So that only the nodes are left to do it.
  up.process.kill('SIGSTOP')
  const nodePids = () => Promise.all(NAMES.map((name) => numberIn(dir, name, 'pid')))
  const before = await nodePids()
  await strike('SIGKILL', 'watchdog.pid').finally(() => up.process.kill('SIGCONT'))
  t.same(await nodePids(), before, 'the new watchdog adopted the nodes')
  t.equal(await isRunning(await strike('SIGSTOP', 'n2', 'pid')), false, 'and it killed one that hung')
  await load.finish()

  up.process.kill('SIGKILL')
  const heir = petrel('up', '--dir', dir)
  await heir.prints(/ready/)
  const all = [...(await nodePids()), await numberIn(dir, 'watchdog.pid')]
  t.equal(all[2], before[2], 'a later up adopts them too')
  t.equal(await heir.stop('SIGINT'), 0)
  t.same(await Promise.all(all.map(isRunning)), [false, false, false, false])
})

const canMount = process.platform === 'linux' && process.getuid() === 0
t.test('a full disk stops a node and loses nothing', { skip: !canMount && 'mounting needs root' }, async (t) => {
  const run = async (...command) => t.equal(await new Child(command).exited, 0, command[0])
  async function prepare(dir) {
    await checkpointOften(dir)
    const data = join(dir, 'n3/data')
    await cp(data, `${data}.moving`, { recursive: true })
    await run('mount', '-t', 'tmpfs', '-o', 'size=8m', 'petrel-test', data)
    t.teardown(() => new Child(['umount', '--lazy', data]).exited)
    await cp(`${data}.moving`, data, { recursive: true })
    await rm(`${data}.moving`, { recursive: true })
  }
  const { dir, up, endpoints } = await startUp(t, { prepare })
  const load = await startLoad(t, endpoints)
  await load.client.admin.transferLeadership('n3')
  const filler = join(dir, 'n3/data/filler')
  await t.rejects(writeFile(filler, Buffer.alloc(8e6 * 2)), { code: 'ENOSPC' })
  await eventually(() => /n3 has stopped \(exit 1\): .*No space left/.test(up.stderr))
  await load.progress()
  await rm(filler)
  await untilHealthy(endpoints, 3)
  t.equal((await load.client.admin.members()).lastId, 3, 'it came back with its own data')
  await load.finish()
  t.equal((await hashesOf(endpoints)).size, 1)
})

t.test(
  'a replica whose state differs raises the alarm and stays out, and without a majority a person is called',
  async (t) => {
    const cluster = await startCluster(t, { config: 'checkpointEntries: 1\n' })
    const client = await clientOf(t, cluster.endpoints)
    await client.createSession('counter', COUNTER, { force: true })
    await client.close()
    await cluster.settled()
    await cluster.kill('n3', 'SIGTERM')
    // A record that is wrong under right checksums, as a defect would leave it.
    const { folder, configFile } = cluster.node('n3')
    const records = []
    const { stored, disk } = await openDataFolder(join(folder, 'data'), (some) => records.push(...some))
    const machine = new Machine(records)
    machine.settings.setLimits({ waiters: 7 })
    const { changes, hash } = machine.store.takeChanges()
    const checkpoint = { at: { ...stored.checkpoint, hash }, changes, base: stored.base }
    await disk.write({ hardState: stored.hardState, entries: [], checkpoint })
    await disk.close()

    const odd = await (await cluster.serve('n3')).result()
    t.match(odd, { status: 65, stdout: /"alarm":"state-mismatch"/, stderr: /a majority has the state hash/ })
    await cluster.children.get('n1').prints(/"alarm":"state-mismatch","member":"n3"/)
    const petrel = petrelFor(t, cluster.endpoints)
    t.match((await petrel('status').result()).stdout, /alarm: the state of n1 differs from that of n3/)
    t.match(await petrel('serve', '--config', configFile).result(), { status: 65 }, 'it does not start again')

    await cluster.kill('n2')
    const alone = await petrel('watchdog', '--config', configFile).result()
    t.match(alone, { status: 1, stderr: /cannot be replaced: .*Bring a majority .* "petrel recover"/ })
    t.same(
      (await readdir(folder)).filter((name) => name.startsWith('data')),
      ['data'],
      'nothing was set aside',
    )
    await cluster.serve('n2')
    const watchdog = petrel('watchdog', '--config', configFile)
    await watchdog.prints(/n3 is serving/)
    await untilHealthy(cluster.endpoints, 3)
    t.equal((await hashesOf(cluster.endpoints)).size, 1)
    await watchdog.stop()
  },
)
