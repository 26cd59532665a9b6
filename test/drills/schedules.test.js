import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { apiOf } from '../support/http.js'
import { clientOf, petrelFor, startCluster } from '../support/real.js'
import { INSTANT } from '../support/schedules.js'

const cluster = await startCluster(t, { size: 1 })
const api = apiOf(cluster.endpoints[0])
const client = await clientOf(t, cluster.endpoints)
await client.deployWorkflow({ ...INSTANT, workflow: 'w', retention: '1h' })

t.test('a schedule is managed over HTTP', async (t) => {
  const put = (body) => api('PUT /v1/schedules/a', { workflow: 'w', ...body })
  for (const bad of [{}, { every: 5 }, { cron: '0 0 30 2 *' }, { cron: '@daily', timezone: 'Nowhere' }])
    t.equal((await put(bad)).outcome, '400 INVALID', JSON.stringify(bad))
  t.equal((await put({ every: '1s', input: { n: 1 } })).outcome, '200')
  const { id, tick } = await eventually(async () => (await api('GET /v1/schedules/a')).body.lastRun)
  t.match((await api(`GET /v1/runs/${id}`)).body, { input: { n: 1 }, schedule: { name: 'a', tick } })
  await api('POST /v1/schedules/a/pause')
  t.match((await api('GET /v1/schedules?cursor=start')).body, [{ name: 'a', state: 'paused' }])
  t.match((await api('POST /v1/schedules/a/trigger')).body, { id: /^a@/ })
  t.equal((await api('POST /v1/schedules/a/resume')).outcome, '200')
  t.equal((await api('DELETE /v1/schedules/a')).outcome, '200')
  t.equal((await api('GET /v1/schedules/a')).outcome, '404 NOT_FOUND')
})

t.test('a schedule is managed from the command line', async (t) => {
  const start = petrelFor(t, cluster.endpoints)
  const petrel = (...args) => start('schedule', ...args).result()
  t.match(await petrel('create', 'b', 'w', '--every', '3600'), { status: 1, stderr: /needs a unit/ })
  const created = await petrel('create', 'b', 'w', '--cron', '0 0 1 1 *', '--timezone', 'Asia/Tokyo', '--catch-up', '2')
  t.match(created.stdout, /overlap wait, catch-up 2\n.*\nnext tick: \d+-12-31T15:00/)
  t.equal((await petrel('trigger', 'b', '--id', 'now')).stdout, 'run now is started\n')
  await petrel('pause', 'b')
  t.match((await petrel('list')).stdout, /b +w +0 0 1 1 \* \(Asia\/Tokyo\) +paused/)
  await petrel('resume', 'b')
  t.match((await petrel('show', 'b')).stdout, /active[^]*last run: now \(done\)/)
  await petrel('delete', 'b')
  t.same(await client.listSchedules(), [])
})
