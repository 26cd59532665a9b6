// The header Idempotency-Done, on a real node. A receipt lasts at least 15 s, which is why this test is a drill.
import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { LIMITS } from '#src/api/limits.js'
import { apiOf, keyed, leaseOn, metricOf } from '../support/http.js'
import { startCluster } from '../support/real.js'

const cluster = await startCluster(t, { size: 1 })
const api = apiOf(cluster.endpoints[0])
const done = (...keys) => ({ 'idempotency-done': keys.join(' , ') })

t.test('a caller gives up its own receipts and outcomes, and nobody else can', async (t) => {
  const [lease, other] = [await leaseOn(api), await leaseOn(api)]
  const fire = (under, headers) => api('POST /v1/requests', { lease: under, lock: 'a', fire: true }, headers)
  const publish = (headers) => api('POST /v1/topics/news', '1', headers)
  await api('POST /v1/groups', { group: 'readers', topics: ['news'] })
  await api('POST /v1/requests', { lease, lock: 'held' })
  const { id } = (await api('POST /v1/requests', { lease, lock: 'held', timeout: 1 })).body
  const poll = async () => (await api('GET /v1/requests/current?wait=5s', undefined, { 'petrel-secret': id })).outcome
  t.equal(await poll(), '409 TIMEOUT')
  await fire(lease, keyed('given up'))
  await fire(lease, keyed('kept'))
  await publish(keyed('message'))

  await fire(other, done('kept', id))
  await publish(done('message', 'kept'))
  t.equal(await poll(), '409 TIMEOUT')
  await fire(lease, done('given up', '', id))
  t.equal(await poll(), '409 CLOSED')
  await sleep(LIMITS.callLifeMs + 1000)
  const repeat = await fire(lease, { ...keyed('kept'), ...done('unknown') })
  t.equal(repeat.headers['idempotent-replayed'], 'true')
  t.equal(await metricOf(api, 'petrel_receipts'), 1)
})

t.test('a bad header is refused, and browsers and generated clients know the header', async (t) => {
  const open = async (keys) => (await api('POST /v1/leases', {}, done(...keys))).body
  t.ok((await open(Array(64).fill('k'))).id)
  t.match((await open(Array(65).fill('k'))).error, { code: 'LIMIT', message: /Idempotency-Done.*at most 64 keys/ })
  t.match((await open(['k'.repeat(256)])).error, { code: 'INVALID', message: /Idempotency-Done.*1 to 255/ })
  t.match((await api('OPTIONS /v1/requests')).headers['access-control-allow-headers'], 'idempotency-done')
  const { parameters } = (await api('GET /openapi.json')).body.paths['/v1/requests'].post
  t.ok(parameters.some(({ name }) => name === 'Idempotency-Done'))
})
