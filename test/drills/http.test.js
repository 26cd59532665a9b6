import { text } from 'node:stream/consumers'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { apiOf, eventsIn, keyed, leaseOn, metricOf, send, watch } from '../support/http.js'
import { clientOf, startCluster } from '../support/real.js'

const cluster = await startCluster(t)

t.test('a reader that stalls gets every event up to an error', async (t) => {
  const [endpoint] = cluster.endpoints
  const client = await clientOf(t, cluster.endpoints)
  await client.createSession('busy', { protocol: 'busy', actions: { tick: {} } })
  const unread = await send(endpoint, 'GET /v1/sessions/busy/events')
  const tick = () => client.action('busy', 'tick').fire({ label: 'x'.repeat(1000) })
  const ended = 'petrel_http_requests_total{route="/v1/sessions/{session}/events",status="200"}'
  await eventually(async () => {
    await Promise.all(Array.from({ length: 500 }, tick))
    return metricOf(apiOf(endpoint), ended)
  })
  const events = eventsIn(await text(unread))
  t.match(events.at(-1), { type: 'error', data: { error: { code: 'LIMIT' } } })
  const fences = events.filter(({ type }) => type === 'started').map(({ data }) => data.fence)
  t.ok(fences.length > 0 && fences.every((fence, at) => fence === at + 1))
})

t.test('calls without a key take effect once each, while the lead keeps changing', async (t) => {
  const apis = cluster.endpoints.map((endpoint) => apiOf(endpoint))
  const [api] = apis
  await api('PUT /v1/sessions/count?force=true', '{ protocol: count, places: { n: 0 }, actions: { add: { give: n } } }')
  const add = { lease: await leaseOn(api), session: 'count', action: 'add', fire: true }
  const outcomes = []
  let changing = true
  const callers = [...apis, ...apis, ...apis].map(async (node) => {
    while (changing) outcomes.push((await node('POST /v1/requests', add)).outcome)
  })
  for (let round = 0; round < 10; round++) {
    const goal = outcomes.length + 20
    await eventually(() => outcomes.length >= goal)
    await api('POST /v1/leader/transfer')
  }
  changing = false
  await Promise.all(callers)
  t.same([...new Set(outcomes)], ['200'])
  t.equal((await api('GET /v1/sessions/count')).body.marking.n, outcomes.length)
})

t.test('without a majority, what is UNAVAILABLE never happens, and a key settles what is in doubt', async (t) => {
  const leader = await cluster.settled()
  const api = apiOf(cluster.node(leader).endpoint)
  const lease = await leaseOn(api)
  const watcher = await watch(t, cluster.node(leader).endpoint, 'lock/early')
  const ask = (lock) => api('POST /v1/requests', { lease, lock }, keyed(lock))
  const others = cluster.nodes.map(({ name }) => name).filter((name) => name !== leader)
  await Promise.all(others.map((name) => cluster.kill(name)))
  const early = ask('early')
  await eventually(async () => (await api('GET /v1/status')).body.leader === null)
  t.equal((await ask('late')).outcome, '503 UNAVAILABLE')
  const { outcome } = await early
  t.match(outcome, /^503 (OUTCOME_UNKNOWN|UNAVAILABLE)$/)
  t.same([(await api('GET /healthz')).outcome, (await api('GET /readyz')).outcome], ['200', '503 UNAVAILABLE'])
  t.equal((await watcher.sees('error')).data.error.code, 'UNAVAILABLE')
  await cluster.serve(others[0])
  await cluster.settled()
  const again = await ask('early')
  t.equal(again.body.status, 'granted')
  t.notOk(outcome === '503 UNAVAILABLE' && again.headers['idempotent-replayed'])
  t.equal((await api('GET /v1/sessions/lock%2Flate')).outcome, '404 NOT_FOUND')
  const remove = () => api(`DELETE /v1/members/${others[1]}`, undefined, keyed('remove'))
  t.same([(await remove()).body.members.length, (await remove()).body.members.length], [2, 2])
})
