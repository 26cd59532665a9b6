import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { Child, PETREL } from '#chaos/process/child.js'
import { apiOf, keyed, leaseOn } from '../support/http.js'
import { startCluster } from '../support/real.js'

const cluster = await startCluster(t, { size: 1 })
const api = apiOf(cluster.endpoints[0])
const lease = await leaseOn(api)
const ask = (body, headers) => api('POST /v1/requests', { lease, limit: 10, per: '30d', ...body }, headers)
const availableIn = async (rate) => (await api(`GET /v1/sessions/rate%2F${rate}`)).body.marking.available

t.test('a rate is spent and charged', async (t) => {
  const { body } = await ask({ rate: 'a', cost: 6 })
  t.match(body, { status: 'granted', late: false })
  const finish = (rate) => api(`POST /v1/grants/${body.fence}/finish`, { lease, charges: [{ rate, cost: 2 }] })
  t.match(await finish('b'), {
    outcome: '400 INVALID',
    body: { error: { message: /did not spend from the rate "b"/ } },
  })
  t.equal((await finish('a')).outcome, '200')
  t.equal(await availableIn('a'), 8)
  for (const bad of [{ per: 0 }, { per: 'soon' }, { limit: 0 }, { cost: -1 }, { cost: 11 }])
    t.equal((await ask({ rate: 'a', ...bad })).outcome, '400 INVALID', JSON.stringify(bad))
})

t.test('a late grant is reported, and is replaced once however often the refresh is repeated', async (t) => {
  const { id, fence } = (await ask({ rate: 'brief', per: '1s' }, keyed('brief'))).body
  await sleep(1100)
  t.match((await api(`GET /v1/requests/${id}`)).body, { fence, late: true })
  const refresh = async (old) => (await api(`POST /v1/requests/${id}/refresh`, { fence: old })).body
  const fresh = await refresh(fence)
  t.ok(fresh.status === 'granted' && fresh.fence > fence)
  t.equal((await refresh(fence)).fence, fresh.fence)
  t.equal((await api(`POST /v1/grants/${fence}/finish`, { lease })).outcome, '404 NOT_FOUND')

  t.equal((await api('POST /v1/rates/brief/pause', { duration: '1h' })).outcome, '200')
  t.same(await refresh(fresh.fence), { id, status: 'waiting', fence: null })
  t.equal((await api(`DELETE /v1/requests/${id}`)).body.status, 'cancelled')
})

t.test('petrel rate pause makes a rate grant nothing', async (t) => {
  const pause = (duration) =>
    new Child([...PETREL, 'rate', 'pause', 'c', duration, '--endpoints', cluster.endpoints[0]]).result()
  t.match(await pause('0'), { status: 1, stderr: /pause: expected/ })
  t.match(await pause('1h'), { status: 0, stdout: 'rate c grants nothing for at least 1h' })
  t.match(await ask({ rate: 'c', try: true }), { outcome: '409 TIMEOUT', body: { error: { message: /pause/ } } })
})
