// The present code beside the last release: one machine against the other, and then a rolling upgrade of real nodes.
import t from 'tap'
import { PETREL } from '#chaos/process/child.js'
import { CLUSTER_VERSION } from '#src/api/versions.js'
import { folderStatusOf } from '#src/storage/folder-status.js'
import { apiOf } from '../support/http.js'
import { MixedCluster, NAMES } from '../support/mixed-cluster.js'
import { jsonOf } from '../support/operator.js'
import { outputOf } from '../support/programs.js'
import { forSeeds, seeds } from '../support/random-protocol.js'
import { clientOf, petrelFor, spawnFor } from '../support/real.js'
import { buildRelease, needingRelease } from '../support/release.js'
import { makeHttpCalls, ReleasedTwin, simulatedLog } from '../support/released-twin.js'
import { leaveMessages, leavePreemption, leaveRuns, leaveWaiters, startTraffic } from '../support/upgrade-load.js'
import { Workload } from '../support/workload.js'

const PATIENT = { ttl: '30s', retryFor: '30s' }
const NAMES_THE_COMMAND = /run "petrel upgrade"/

t.test('at cluster version 1 the machine does what the released one does', needingRelease(), async (t) => {
  const { Machine } = await (await buildRelease()).load('machine/machine.js')
  const twins = []
  const newTwin = () => twins[twins.push(new ReleasedTwin(Machine)) - 1]
  const entriesSinceLastAsked = () => twins.splice(0).reduce((sum, { entries }) => sum + entries, 0)

  forSeeds(40, (seed) => {
    const workload = new Workload(seed, newTwin(), {
      revoking: seed % 4 > 0,
      changing: true,
      holdsOnly: seed % 3 === 0,
    })
    for (let step = 0; step < 300; step++) workload.step()
  })
  t.ok(entriesSinceLastAsked() > 10_000, 'with random protocols and recipes')

  forSeeds(10, (seed) => makeHttpCalls(seed, newTwin(), 300))
  t.ok(entriesSinceLastAsked() > 3000, 'with the calls of HTTP callers')

  for (const workload of ['channel', 'group', 'workflow']) {
    // A seed whose faults leave the cluster without a leader commits few entries, so the test takes more seeds as needed.
    let entries = 0
    for (const seed of seeds(30)) {
      if (entries > 1000 && !process.env.SEEDS) break
      const twin = newTwin()
      for (const { stamp, commands } of await simulatedLog(seed, [workload])) twin.apply(stamp, commands)
      entries += entriesSinceLastAsked()
    }
    t.ok(entries > 1000, `with the simulator's ${workload} workload`)
  }
})

t.test('a released cluster is upgraded node by node while it serves', needingRelease(), async (t) => {
  const release = await buildRelease()
  const [OLD, NEW] = [release.petrel, PETREL]
  const cluster = await MixedCluster.found(t, OLD)
  const { endpoints } = cluster
  const { connect } = await release.load('client/index.js')
  const [one, two] = await Promise.all([0, 1].map(() => connect({ endpoints, ...PATIENT })))
  t.teardown(() => Promise.all([one.close(), two.close()]))
  const endings = []
  for (const leave of [leaveWaiters, leavePreemption, leaveMessages, leaveRuns]) endings.push(await leave(one, two))
  const traffic = await startTraffic(t, one, two)
  const petrel = petrelFor(t, endpoints)
  const api = apiOf(cluster.endpointOf('n1'))

  async function letLead(name) {
    if ((await one.admin.members()).leader !== name) await one.admin.transferLeadership(name)
    await traffic.progress()
  }

  /** `versions` are those of the programs that the nodes should be running. */
  async function checkAgreement(t, versions, clusterVersion = 1) {
    await traffic.progress()
    const nodes = await traffic.whilePaused(() => cluster.statusAtOneIndex())
    const { stateHash, applied } = nodes[0]
    t.same(
      nodes.map((node) => [node.version, node.clusterVersion, node.stateHash, node.differsFrom]),
      versions.map((version) => [version, clusterVersion, stateHash, []]),
      `nodes that can run versions ${versions.join()} have one state at entry ${applied}`,
    )
    t.same(cluster.alarms, [], 'and none has raised an alarm')
  }

  /** A stage builds on the ones before it, so the first that fails ends the drill. */
  const stage = (name, body) => t.test(name, { skip: !t.passing() && 'an earlier stage failed' }, body)

  await stage('old and new nodes lead each other, and send each other snapshots', async (t) => {
    await letLead('n2')
    await cluster.restartFromSnapshot('n1', NEW)
    await checkAgreement(t, [2, 1, 1])
    await letLead('n1')
    await cluster.restartFromSnapshot('n3', OLD)
    await cluster.restartFromSnapshot('n2', NEW)
    await checkAgreement(t, [2, 2, 1])
    await letLead('n3')
    await checkAgreement(t, [2, 2, 1])
    await cluster.restart('n3', NEW)
    await checkAgreement(t, [2, 2, 2])
  })

  await stage('every node can go back to the released program', async (t) => {
    for (const name of NAMES) {
      await letLead(name)
      await cluster.restart(name, OLD)
    }
    await checkAgreement(t, [1, 1, 1])
  })

  await stage('the version stays while a member is old or silent', async (t) => {
    for (const name of ['n1', 'n2']) await cluster.restart(name, NEW)
    t.match(await outputOf(petrel('status')), /an upgrade is waiting.*\nstill on the older release: n3/)
    t.same(await jsonOf(petrel('upgrade', '--json')), { version: 1 })
    const refusal = (message) => ({ outcome: '503 UNAVAILABLE', body: { error: { message } } })
    t.match(await api('POST /v1/upgrade', { version: 2 }), refusal(/n3 runs version 1/))
    await checkAgreement(t, [2, 2, 1])
    await cluster.stop('n3')
    t.match(await petrel('upgrade').result(), { status: 1, stderr: /n3 did not/ })
    t.match(await api('POST /v1/upgrade', { version: 2 }), refusal(/n3 is not connected/))
    await cluster.start('n3', NEW)
    await checkAgreement(t, [2, 2, 2])
  })

  const client = await clientOf(t, endpoints, PATIENT)
  const endedRun = async () => {
    const run = await one.startRun('double', { input: 0 })
    await run.result()
    return run.id
  }

  await stage('until the upgrade, a new feature is refused with a message that names the command', async (t) => {
    t.match(await outputOf(petrel('status')), NAMES_THE_COMMAND)
    for (const node of cluster.running.values()) await node.prints(/an upgrade is waiting/)
    const id = await endedRun()
    await t.rejects(client.removeRuns(), { code: 'INVALID', message: NAMES_THE_COMMAND })
    await t.rejects(client.admin.setLimits({ workPerEntry: 100 }), { code: 'INVALID', message: NAMES_THE_COMMAND })
    t.match(await api(`DELETE /v1/runs/${id}`), { body: { error: { code: 'INVALID', message: NAMES_THE_COMMAND } } })
    t.match(await petrel('run', 'remove', id).result(), {
      stdout: `removed 0 runs\nfailed to remove 1 run: ${id}\n`,
      stderr: NAMES_THE_COMMAND,
    })
  })

  async function checkRefusesFolder(t, name) {
    await cluster.stop(name)
    const { status, stderr } = await spawnFor(t, cluster.serveCommand(name, OLD)).result()
    t.not(status, 0)
    t.match(stderr, /so upgrade this node/, 'the released program refuses the data folder')
    t.equal(folderStatusOf(cluster.dataFolderOf(name)).is, 'present', 'and does not mark it as damaged')
    await cluster.start(name, NEW)
  }

  await stage('after the upgrade the new features work, and there is no way back', async (t) => {
    // With the traffic paused, the upgrade is most likely still in the log of the node and not in its checkpoint.
    await traffic.whilePaused(async () => {
      t.same(await jsonOf(petrel('upgrade', '--json')), { version: CLUSTER_VERSION })
      await checkRefusesFolder(t, 'n3')
    })
    t.notMatch(await outputOf(petrel('status')), /upgrade/)
    const ids = [await endedRun(), await endedRun()]
    t.equal((await api(`DELETE /v1/runs/${ids[0]}`)).outcome, '200')
    await outputOf(petrel('run', 'remove', ids[1]))
    for (const id of ids) await t.rejects(one.getRun(id), { code: 'NOT_FOUND' })
    await cluster.restartFromSnapshot('n2', NEW)
    await checkRefusesFolder(t, 'n2')
    await checkAgreement(t, [2, 2, 2], CLUSTER_VERSION)
  })

  await stage('what the released cluster left waiting finishes under the released client', async (t) => {
    for (const end of endings) await end(t)
    await checkAgreement(t, [2, 2, 2], CLUSTER_VERSION)
    await traffic.finish(t)
    t.equal(await client.removeRuns({ workflow: 'ship' }), 3, 'and the library removes the runs that have ended')
  })
})
