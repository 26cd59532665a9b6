import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { clientOf, clientProcess, startCluster } from '../support/real.js'
import { sessionOf } from '../support/waits.js'

const TTL_MS = 1500
const cluster = await startCluster(t)
const names = cluster.nodes.map(({ name }) => name)

async function startBusyClient(t, story, name) {
  const child = clientProcess(t, story, cluster, name)
  await child.prints(/ready/)
  return child
}

/** Node ends with status 1 at an unhandled rejection, and does not end while anything is left running. */
async function checkExits(t, child, when) {
  child.process.kill('SIGUSR2')
  await eventually(() => child.process.exitCode !== null)
  const { status, stdout, stderr } = await child.result()
  t.same({ status, stderr }, { status: 0, stderr: '' }, when)
  const { waits, campaigns } = JSON.parse(stdout.split('\n')[1])
  for (const code of waits) t.match(code, /^(CLOSED|LEASE_LOST|OUTCOME_UNKNOWN|UNAVAILABLE)$/, when)
  t.same(campaigns, ['resolved', 'resolved'], when)
}

t.test('through an outage of several TTLs, an election keeps to one callback and closed clients exit', async (t) => {
  const running = new Set()
  const fences = []
  let most = 0
  const work = async ({ fence, signal }) => {
    fences.push(fence)
    most = Math.max(most, running.add(fence).size)
    if (!signal.aborted) await once(signal, 'abort')
    running.delete(fence)
  }
  const options = { ttl: TTL_MS, retryFor: '2s' }
  const candidates = await Promise.all(names.map(() => clientOf(t, cluster.endpoints, options)))
  const campaigns = candidates.map((client) => client.election('office').lead(work))
  const observer = await clientOf(t, cluster.endpoints, { retryFor: '60s' })
  const untilOneLeads = () =>
    eventually(async () => {
      const { holders = [], waiters = [] } = (await sessionOf(observer, 'election/office')) ?? {}
      return holders.length === 1 && waiters.length === 2 && running.has(holders[0].fence) && holders[0].fence
    })

  const [healthy, early, late, survivor] = await Promise.all(
    ['close at once', 'close at once', 'close once all has failed', 'close at once'].map((story, at) =>
      startBusyClient(t, story, `busy-${at}`),
    ),
  )
  await checkExits(t, healthy, 'closed on a healthy cluster')
  const before = await untilOneLeads()

  await Promise.all(names.map((name) => cluster.kill(name)))
  await Promise.all([
    checkExits(t, early, 'closed as the cluster dies'),
    checkExits(t, late, 'closed on a dead cluster'),
    sleep(3 * TTL_MS),
  ])
  t.equal(running.size, 0, 'nobody leads without a cluster')

  await Promise.all(names.map((name) => cluster.serve(name)))
  t.ok((await untilOneLeads()) > before)
  await checkExits(t, survivor, 'closed after the cluster came back')
  await untilOneLeads()
  await Promise.all(candidates.map((client) => client.close()))
  t.strictSame(await Promise.all(campaigns), [undefined, undefined, undefined])
  t.same({ most, running: running.size }, { most: 1, running: 0 })
  t.same(
    fences,
    fences.toSorted((a, b) => a - b),
  )
})
