// A real Prometheus server scrapes a real cluster, and runs the alert rules and the queries of the Grafana dashboard.
import { readFile } from 'node:fs/promises'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { apiOf } from '../support/http.js'
import { needing } from '../support/programs.js'
import { startPrometheus, THRESHOLD_SECONDS } from '../support/prometheus.js'
import { clientOf, startCluster } from '../support/real.js'

/** This name would break the text format, or add a series, if it were not escaped. */
const ODD = 'a "b" \\ ü\n} petrel_forged{'

/** Leaves a request waiting until its client closes. */
const leaveWaiting = (request) => void request.catch(() => undefined)

t.test('Prometheus scrapes a cluster', needing('prometheus'), async (t) => {
  const cluster = await startCluster(t)
  const { get, query, workAlerts } = await startPrometheus(t, cluster.endpoints)
  const [client, other] = [await clientOf(t, cluster.endpoints), await clientOf(t, cluster.endpoints)]
  const api = apiOf(cluster.endpoints[0])
  const valueOf = async (expression) => (await query(expression))[0]?.value
  const subjectsOf = (series) => series.map(({ labels }) => labels.session ?? labels.workflow ?? labels.group)

  await client.deployWorkflow({ workflow: 'order', tasks: { ship: { retry: { attempts: 1 } } } })
  function ship({ input }) {
    if (input.fails) throw new Error('no address')
  }
  await client.work({ ship }, { onError: () => undefined })
  await client.createGroup({ group: 'mail', topics: ['mail.>'], attempts: 1 })
  await client.joinGroup('mail', {
    initial: 0,
    handle() {
      throw new Error('no recipient')
    },
    onError: () => undefined,
  })
  await client.deployWorkflow({ workflow: 'report', tasks: { write: {} } })

  let rounds = 0
  async function doHealthyWork() {
    rounds++
    await client.lock(`order-${rounds}`).run(() => undefined)
    await client.semaphore('gpu', { permits: 4 }).run(() => undefined)
    await client.startRun('order', { input: { fails: false } })
    await eventually(async () => (await valueOf('sum(petrel_task_running_seconds_count)')) === rounds)
  }

  await t.test('an election, a standing lock and a wait for a rate raise no alert', async (t) => {
    await client.lock(ODD).acquire()
    await client.semaphore('gpu', { permits: 4 }).acquire()
    await client.election('scheduler').acquire()
    leaveWaiting(other.election('scheduler').acquire())
    const daily = client.rate('daily', { limit: 1, per: '24h' })
    await daily.run(() => undefined)
    leaveWaiting(daily.acquire())
    await doHealthyWork()
    await doHealthyWork()
    const oldWaits = `petrel_session_oldest_wait_seconds > ${THRESHOLD_SECONDS + 2}`
    await eventually(async () => (await query(oldWaits)).length === 2)
    t.same(await query('last_over_time(ALERTS[1h])'), [])
    const held = subjectsOf(await query(`petrel_session_oldest_hold_seconds > ${THRESHOLD_SECONDS}`))
    t.same(held.sort(), ['election/scheduler', `lock/${ODD}`, 'semaphore/gpu'])
    t.equal(await valueOf('sum(petrel_wait_seconds_count{session="lock/order-*"})'), rounds)
    t.equal(await valueOf('sum(petrel_session_capacity{session="semaphore/gpu"})'), 4)
  })

  const faults = {
    PetrelQueueStuck: ['barrier/start', () => leaveWaiting(client.barrier('start', { parties: 2 }).wait())],
    PetrelLongHold: [`lock/${ODD}`, () => leaveWaiting(other.lock(ODD).acquire())],
    PetrelIncidentsOpen: ['order', () => client.startRun('order', { input: { fails: true } })],
    PetrelMessagesParked: ['mail', () => client.publish('mail.out', {})],
    PetrelScheduleFailing: [
      'report',
      async () => {
        await client.createSchedule({ name: 'often', workflow: 'report', every: '1s', overlap: 'allow' })
        await client.retireWorkflow('report')
      },
    ],
  }
  t.same(Object.keys(faults), workAlerts)
  for (const [alert, [subject, stage]] of Object.entries(faults)) {
    await t.test(`${alert} fires when its fault is staged, and not before`, async (t) => {
      t.same(await query(`last_over_time(ALERTS{alertname="${alert}"}[1h])`), [])
      await stage()
      const firing = `ALERTS{alertname="${alert}", alertstate="firing"}`
      await eventually(async () => (await query(firing)).length > 0)
      t.same(subjectsOf(await query(firing)), [subject])
    })
  }

  await t.test('every query of the Grafana dashboard returns data', async (t) => {
    await t.rejects(other.lock(ODD).acquire({ timeout: 10 }), { code: 'TIMEOUT' })
    await api('POST /v1/leases', { ttl: '1s' })
    await eventually(async () => (await valueOf('sum(petrel_leases_lost_total)')) === 1)
    t.equal(await valueOf('sum(petrel_wait_timeouts_total)'), 1)

    const { panels, templating } = JSON.parse(await readFile('cluster/grafana/petrel.json', 'utf8'))
    const [, metric, label] = /^label_values\((\w+), (\w+)\)$/.exec(templating.list[1].query)
    t.same(await get(`label/${label}/values`, { 'match[]': metric }), ['petrel'])
    for (const { title, targets = [] } of panels) {
      for (const { expr, legendFormat } of targets) {
        const series = await query(expr.replaceAll('$job', 'petrel').replaceAll('$__rate_interval', '10m'))
        const legendLabels = legendFormat.match(/(?<={{)\w+/g) ?? []
        const isDrawn = ({ value, labels }) => Number.isFinite(value) && legendLabels.every((name) => name in labels)
        t.ok(series.some(isDrawn), title)
      }
    }
  })

  await t.test('a token with a prefix gets only its own names', async (t) => {
    const { secret } = await client.admin.createToken('team', { kind: 'read', prefixes: ['order'] })
    const names = new Set()
    for (const endpoint of cluster.endpoints) {
      const scrape = () => apiOf(endpoint, { authorization: `Bearer ${secret}` })('GET /metrics')
      await eventually(async () => (await scrape()).outcome === '200')
      for (const name of (await scrape()).body.match(/(?<=(session|workflow|group)=")[^"]*/g) ?? []) names.add(name)
    }
    t.same([...names].sort(), ['lock/order-*', 'order'])
  })

  await t.test('a new leader takes the gauges over, and a restarted node counts nothing again', async (t) => {
    const leader = cluster.node(await cluster.settled())
    await cluster.kill(leader.name)
    await eventually(async () => (await query(`petrel_open_incidents{instance!="${leader.endpoint}"}`)).length === 1)
    await cluster.serve(leader.name)
    await cluster.settled()
    const { body } = await apiOf(leader.endpoint)('GET /metrics')
    t.notMatch(body, /^petrel_task_running_seconds_count/m)
    t.match(body, /^petrel_leases_lost_total 0$/m)
    t.equal(await valueOf('sum(petrel_open_incidents)'), 1)
  })

  await t.test('an alert ends when its fault is removed, and no rule has failed', async (t) => {
    await client.discardParked('mail')
    await eventually(async () => (await query('ALERTS{alertname="PetrelMessagesParked"}')).length === 0)
    const rules = (await get('rules')).groups.flatMap((group) => group.rules)
    t.same(
      rules.filter(({ health }) => health !== 'ok'),
      [],
    )
  })
})
