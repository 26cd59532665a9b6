import { cp, readdir, readFile, rm } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { hashesOf, numberIn, startLoad, startUp, untilHealthy } from '../support/operator.js'
import { clientOf, petrelFor, startCluster } from '../support/real.js'

const FORGOT = /has seen this node confirm write \d+, which it no longer has/
const CONFLICT = /"alarm":"state-mismatch".*committed entries conflict/

/** Returns a function that puts the copy back. The node must be stopped or frozen for both. */
async function copyData(folder) {
  const [data, copy] = [join(folder, 'data'), join(folder, 'copy')]
  await cp(data, copy, { recursive: true })
  return async () => {
    await rm(data, { recursive: true })
    await cp(copy, data, { recursive: true })
  }
}

t.test('under load, a follower and a leader that are put back from copies are replaced unaided', async (t) => {
  const { dir, up, endpoints } = await startUp(t)
  const load = await startLoad(t, endpoints)
  for (const leads of [false, true]) {
    const { leader, members, lastId } = await load.client.admin.members()
    const name = members.find(({ id }) => (id === leader) === leads).id
    const pid = await numberIn(dir, name, 'pid')
    process.kill(pid, 'SIGSTOP')
    const putBack = await copyData(join(dir, name))
    process.kill(pid, 'SIGCONT')
    await load.progress()
    await untilHealthy(endpoints, 3)
    process.kill(pid, 'SIGSTOP')
    await putBack()
    process.kill(pid, 'SIGKILL')
    await up.prints(new RegExp(`${name} has joined again as member ${lastId + 1}\\b`))
    await untilHealthy(endpoints, 3)
    const setAside = (await readdir(join(dir, name))).filter((file) => file.startsWith('data.damaged-')).sort()
    t.match(await readFile(join(dir, name, setAside.at(-1), 'damaged'), 'utf8'), FORGOT)
  }
  await load.finish()
  t.equal((await hashesOf(endpoints)).size, 1)
})

/** A lock is granted by the leader and `copied` alone. Then `copied` stops, and its folder is put back. */
async function forgottenGrant(t, stopLeader) {
  const cluster = await startCluster(t)
  const leader = await cluster.settled()
  const [copied, behind] = cluster.nodes.map(({ name }) => name).filter((name) => name !== leader)
  const on = (name) => clientOf(t, [cluster.node(name).endpoint], { discover: false, ttl: '60s', retryFor: '20s' })
  await cluster.kill(behind)
  const { process: frozen } = cluster.children.get(copied)
  frozen.kill('SIGSTOP')
  const putBack = await copyData(cluster.node(copied).folder)
  frozen.kill('SIGCONT')
  const holder = await on(leader)
  const { fence } = await holder.lock('a').acquire()
  await stopLeader(cluster, leader)
  await cluster.kill(copied)
  await putBack()
  return { cluster, leader, copied, behind, on, fence }
}

t.test('a node from a copy stops before it can help a lagging one to grant a lock again', async (t) => {
  const { cluster, leader, copied, behind, on } = await forgottenGrant(t, (cluster, name) => cluster.kill(name))
  await cluster.serve(leader)
  const { configFile } = cluster.node(copied)
  const [stopped] = await Promise.all([petrelFor(t)('serve', '--config', configFile).result(), cluster.serve(behind)])
  t.match(stopped, { status: 65, stderr: FORGOT })
  t.equal(await (await on(behind)).lock('a').tryAcquire(), undefined)
})

const ABSENCES = {
  killed: { leave: (cluster, name) => cluster.kill(name), comeBack: (cluster, name) => cluster.serve(name) },
  paused: {
    leave: (cluster, name) => cluster.children.get(name).process.kill('SIGSTOP'),
    async comeBack(cluster, name, t) {
      const child = cluster.children.get(name)
      child.process.kill('SIGCONT')
      t.match(await child.result(), { status: 1, stdout: CONFLICT, stderr: /drops its own entries/ })
      return cluster.serve(name)
    },
  },
}

for (const [how, { leave, comeBack }] of Object.entries(ABSENCES)) {
  t.test(`a lock that was granted twice while the only witness was ${how} raises the alarm`, async (t) => {
    const { cluster, leader, copied, behind, on, fence } = await forgottenGrant(t, leave)
    const [forgetful] = await Promise.all([cluster.serve(copied), cluster.serve(behind)])
    const rival = await on(behind)
    t.equal((await rival.lock('a').acquire()).fence, fence, 'nobody who could know is there to prevent it')

    const witness = await comeBack(cluster, leader, t)
    t.match(await forgetful.result(), { status: 65, stderr: FORGOT })
    await Promise.all([witness, cluster.children.get(behind)].map((child) => child.prints(CONFLICT)))
    const petrel = petrelFor(t, cluster.endpoints)
    t.match((await petrel('status').result()).stdout, /alarm: n\d found committed entries that conflict/)
    const metrics = await (await fetch(`http://${cluster.node(behind).endpoint}/metrics`)).text()
    t.match(metrics, /^petrel_state_mismatches_total [1-9]/m)

    const watchdog = petrel('watchdog', '--config', cluster.node(copied).configFile)
    await watchdog.prints(new RegExp(`${copied} is serving`))
    await untilHealthy(cluster.endpoints, 3)
    t.equal((await hashesOf(cluster.endpoints)).size, 1)
    await watchdog.stop()
  })
}
