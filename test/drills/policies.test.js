import t from 'tap'
import { apiOf, leaseOn } from '../support/http.js'
import { petrelFor, startCluster } from '../support/real.js'

t.test('quotas, superseding and cancelling work over HTTP and on the command line', async (t) => {
  const { endpoints } = await startCluster(t, { size: 1 })
  const api = apiOf(endpoints[0])
  const petrel = (...args) => petrelFor(t, endpoints)(...args).result()
  const lease = await leaseOn(api)
  const ask = (options) => api('POST /v1/requests', { lease, semaphore: 't-1', ...options })
  const outcomeOf = async ({ body }) => (await api(`GET /v1/requests/${body.id}`)).outcome
  const waiterId = async () => (await api('GET /v1/sessions/semaphore%2Ft-1/waiters')).body[0].id

  t.equal((await ask()).outcome, '400 INVALID')
  t.equal((await api('PUT /v1/quotas/semaphore%2Ft-*', { permits: 1, maxWaiters: 1 })).outcome, '200')
  t.equal((await api('PUT /v1/quotas/rate%2Fa', { limit: 5, per: '1s' })).outcome, '200')
  t.match((await petrel('quota', 'set', 'rate/b*', 'limit=2', 'per=60')).stderr, /per needs a unit/)
  const set = (...pairs) => petrel('quota', 'set', 'rate/b*', ...pairs)
  await set('limit=9', 'per=1m', 'maxWaiters=3')
  t.equal((await set('limit=2')).stdout, 'the quota of rate/b* is now limit=2 per=60s maxWaiters=3\n')
  t.equal((await set('--reset', 'maxWaiters')).stdout, 'the quota of rate/b* is now limit=2 per=60s\n')
  t.match((await set('limit=1.5')).stderr, /limit: expected a whole number from 1 to \d+, not 1.5/)
  t.match((await set('limt=1')).stderr, /"limt".*"limit"/)
  t.match((await petrel('quota', 'list')).stdout, /rate\/a +limit=5 per=1s\nrate\/b\* +limit=2 per=60s\n/)
  t.equal((await api('POST /v1/requests', { lease, rate: 'b1' })).outcome, '200')
  t.equal((await petrel('exec', '--semaphore', 't-2', '--', 'echo', 'ran')).stdout, 'ran\n')

  t.equal((await ask()).outcome, '200')
  const first = await ask({ supersede: 'k' })
  t.equal((await ask()).outcome, '429 LIMIT')
  const second = await ask({ supersede: 'k' })
  t.same([await outcomeOf(first), await outcomeOf(second)], ['409 SUPERSEDED', '202'])
  await petrel('session', 'cancel', 'semaphore/t-1', '--waiter', await waiterId())
  t.equal(await outcomeOf(second), '409 REVOKED')
  const third = await ask()
  t.equal((await api('POST /v1/sessions/semaphore%2Ft-1/cancel', { id: await waiterId() })).outcome, '200')
  t.equal(await outcomeOf(third), '409 REVOKED')

  await petrel('quota', 'unset', 'rate/b*')
  t.equal((await api('DELETE /v1/quotas/rate%2Fa')).outcome, '200')
  t.same((await api('GET /v1/quotas')).body, [{ pattern: 'semaphore/t-*', permits: 1, maxWaiters: 1 }])
  t.ok((await api('GET /openapi.json')).body.paths['/v1/quotas/{pattern}'].put)
})
