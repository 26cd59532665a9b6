// What ordinary HTTP clients, proxies, browsers and code generators expect of a node.
import { once } from 'node:events'
import { connect } from 'node:net'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { LIMITS } from '#src/api/limits.js'
import { launchBrowser, NEEDS_BROWSER, openPage } from '../support/browser.js'
import { apiOf, eventsIn, keyed, leaseOn, metricOf } from '../support/http.js'
import { startCluster } from '../support/real.js'

const cluster = await startCluster(t, { config: 'logLevel: debug\n' })
const [one, two] = cluster.endpoints.map((endpoint) => apiOf(endpoint))
const secret = (id) => ({ 'petrel-secret': id })
const CHAT = { protocol: 'chat', roles: { member: {} }, channels: { talk: { send: 'member', receive: 'member' } } }

function* objectsIn(value) {
  if (typeof value !== 'object' || value === null) return
  yield value
  for (const inner of Object.values(value)) yield* objectsIn(inner)
}

t.test('the OpenAPI description suits generated clients', async (t) => {
  const api = (await one('GET /openapi.json')).body
  const integers = [...objectsIn(api)].filter(({ type }) => [type].flat().includes('integer'))
  t.same([...new Set(integers.map(({ format }) => format))], ['int64'])
  t.same(
    [...objectsIn(api.components.schemas)].filter((schema) => schema.additionalProperties === false),
    [],
  )
  t.equal(api.paths['/v1/leases'].post.requestBody.content['application/json'].schema.additionalProperties, false)
  const operations = Object.values(api.paths).flatMap(Object.values)
  t.equal(new Set(operations.map(({ operationId }) => operationId)).size, operations.length)
  const secretsInUrls = operations
    .filter(({ deprecated }) => !deprecated)
    .flatMap(({ parameters }) => parameters)
    .filter((one) => one.in !== 'header' && !one.deprecated && /secret|lease's id/.test(one.description))
  t.same(secretsInUrls, [])
})

t.test('every secret can be sent in a header, and none is logged', async (t) => {
  const lease = await leaseOn(one)
  const outcomeOf = async (route, id, body) => (await two(route, body, secret(id))).outcome
  await one('POST /v1/sessions', { name: 'chat', protocol: CHAT })
  await one('POST /v1/sessions/chat/participants', { lease, name: 'ann', role: 'member' })
  await one('POST /v1/groups', { group: 'g', topics: ['g'] })
  const request = (await one('POST /v1/requests', { lease, lock: 'a' })).body.id
  const instance = (await one('POST /v1/groups/g/instances', { lease, name: 'i' })).body.id
  const worker = (await one('POST /v1/workers', { lease, tasks: ['t'] })).body.id
  const send = 'POST /v1/sessions/chat/channels/talk/messages?from=ann'
  t.equal(await outcomeOf(send, lease, '"hello"'), '200')
  t.equal(await outcomeOf(`${send}&lease=${lease}`, lease, '"hello"'), '400 INVALID')
  for (const route of [send, 'POST /v1/leases/current/renew'])
    t.match((await two(route, '{}')).body.error.message, /the id of the lease in the header Petrel-Secret/)
  t.equal(await outcomeOf('POST /v1/instances/current/commit', instance, { fence: 1 }), '409 REVOKED')
  for (const [route, id] of [
    ['POST /v1/leases/current/renew', lease],
    ['GET /v1/leases/current/recalls', lease],
    ['GET /v1/leases/current/participants', lease],
    ['GET /v1/requests/current', request],
    ['DELETE /v1/requests/current', request],
    ['POST /v1/instances/current/receive', instance],
    ['DELETE /v1/instances/current', instance],
    ['POST /v1/workers/current/receive', worker],
    ['DELETE /v1/workers/current?seen=0', worker],
    ['DELETE /v1/leases/current', lease],
  ]) {
    t.equal(await outcomeOf(route, id), '200', route)
  }
  t.equal((await two(`POST /v1/leases/${lease}/renew`)).outcome, '404 LEASE_LOST')
  const { headers } = await two('OPTIONS /v1/leases/current/renew')
  t.match(headers, { allow: /^POST$/, 'access-control-allow-headers': /petrel-secret/i })
  const logs = [...cluster.children.values()].map(({ stdout, stderr }) => stdout + stderr).join()
  t.match(logs, /serving/)
  t.notMatch(logs + (await two('GET /metrics')).body, lease.split('-')[1])
})

t.test('a 429 is not replayed, and the call that gets through is', async (t) => {
  const lease = await leaseOn(one)
  await one('PATCH /v1/limits', { requestsPerLease: 1 })
  const { fence } = (await one('POST /v1/requests', { lease, lock: 'first' })).body
  const ask = (api) => api('POST /v1/requests', { lease, lock: 'second' }, keyed('second'))
  for (const api of [one, two]) t.match(await ask(api), { outcome: '429 LIMIT', headers: { 'retry-after': '1' } })
  await one(`POST /v1/grants/${fence}/finish`, { lease })
  const granted = await ask(two)
  t.same([granted.body.status, granted.headers['idempotent-replayed']], ['granted', undefined])
  t.match(await ask(one), { body: granted.body, headers: { 'idempotent-replayed': 'true' } })
  await one('PATCH /v1/limits', { requestsPerLease: null })
})

t.test('a long message that was refused arrives whole and once, when it is published or emitted again', async (t) => {
  const lease = await leaseOn(one)
  const long = 'x'.repeat(3 * LIMITS.partLength)
  const join = async (group, settings) => {
    await one('POST /v1/groups', { group, topics: [group], ...settings })
    const headers = secret((await one(`POST /v1/groups/${group}/instances`, { lease, name: 'i' })).body.id)
    let ack = 0
    return {
      commit: (body, more) => one('POST /v1/instances/current/commit', body, { ...headers, ...more }),
      async next() {
        for (;;) {
          const { body } = await one('POST /v1/instances/current/receive', { ack, wait: '30s' }, headers)
          ack = body.cursor
          if (body.messages.length > 0) return body.messages[0]
        }
      },
    }
  }
  const narrow = await join('narrow', { maxPending: 1 })
  await one('POST /v1/topics/narrow', '1')
  const publish = (api) => api('POST /v1/topics/narrow?wait=50ms', JSON.stringify(long), keyed('publish'))
  for (const api of [one, two, one]) t.equal((await publish(api)).outcome, '429 LIMIT')
  await narrow.commit({ fence: (await narrow.next()).fence })
  const published = await publish(two)
  t.equal(published.outcome, '200')
  const { fence, body } = await narrow.next()
  t.ok(body === long)
  await narrow.commit({ fence })
  t.match(await publish(one), { body: published.body, headers: { 'idempotent-replayed': 'true' } })
  t.equal(await metricOf(one, 'petrel_group_messages_pending'), 0)

  const wide = await join('wide')
  await one('POST /v1/topics/wide', '1')
  const huge = 'y'.repeat(900_000)
  const emit = { fence: (await wide.next()).fence, emit: [{ topic: 'narrow', body: huge }] }
  for (let count = 0; count < 2; count++) await one('POST /v1/topics/wide', JSON.stringify(huge))
  await one('PATCH /v1/limits', { messageBytes: 1024 * 1024 })
  t.equal((await wide.commit(emit, keyed('emit'))).outcome, '429 LIMIT')
  await one('PATCH /v1/limits', { messageBytes: null })
  for (let round = 0; round < 2; round++) t.equal((await wide.commit(emit, keyed('emit'))).outcome, '200')
  t.ok((await narrow.next()).body === huge)
  t.equal(await metricOf(one, 'petrel_group_messages_pending'), 3)
})

t.test('fetch can address every name that is accepted', async (t) => {
  const get = (...names) =>
    fetch(`http://${cluster.endpoints[0]}/v1/sessions/${names.map(encodeURIComponent).join('/')}`)
  for (const name of ['.', '..', '\ud83d'])
    t.equal((await one('POST /v1/sessions', { name, protocol: CHAT })).outcome, '400 INVALID')
  const longest = '€'.repeat(LIMITS.nameLength)
  for (const name of ['...', '%2e', '../a', 'a\\..', ' ', '\0\t\n', '?#;', '😀', '\ufeff', 'current', longest]) {
    await one('POST /v1/sessions', { name, protocol: CHAT })
    t.ok((await (await get(name)).json()).name === name, JSON.stringify(name.slice(0, 8)))
  }
  const lease = await leaseOn(one)
  const encoded = encodeURIComponent(longest)
  await one(`POST /v1/sessions/${encoded}/participants`, { lease, name: longest, role: 'member' })
  t.equal((await one(`POST /v1/sessions/${encoded}/participants/${encoded}/leave`, { lease })).outcome, '200')
})

t.test('idle connections stay open, and the oldest make room when the node is full', async (t) => {
  const [host, port] = cluster.endpoints[0].split(':')
  const sockets = []
  t.teardown(() => sockets.forEach((socket) => socket.destroy()))
  const probe = async (socket) => {
    socket.write(`GET /healthz HTTP/1.1\r\nHost: ${host}\r\n\r\n`)
    return String(await once(socket, 'data'))
  }
  const open = () => probe(sockets[sockets.push(connect(port, host)) - 1])
  const [, seconds] = /keep-alive: timeout=(\d+)/i.exec(await open())
  t.ok(1000 * seconds > LIMITS.maxTtlMs / 4, 'for longer than any advised interval between renewals')
  await one('PATCH /v1/limits', { connections: 1 })
  // The node now takes 1,026 sockets.
  while (sockets.length < 1100) await open()
  await eventually(() => sockets[0].closed)
  t.match(await probe(sockets[500]), /^HTTP\/1.1 200/)
  t.equal((await one('PATCH /v1/limits', { connections: null })).outcome, '200')
})

t.test('an EventSource outlasts a refusal, and other clients get its status', NEEDS_BROWSER, async (t) => {
  const page = await openPage(t, await launchBrowser(t), `http://${cluster.endpoints[0]}/healthz`)
  const [, ...others] = cluster.nodes.map(({ name }) => name)
  await Promise.all(others.map((name) => cluster.kill(name)))
  const routes = ['/v1/sessions/chat/events', '/v1/worklists/clerk/events']
  await page.evaluate((routes) => {
    globalThis.heard = []
    for (const route of routes) {
      const source = new globalThis.EventSource(route)
      for (const type of ['error', 'picture', 'items'])
        source.addEventListener(type, ({ data }) => data && globalThis.heard.push(JSON.parse(data).error?.code ?? type))
    }
  }, routes)
  const [plain, asEvents] = await Promise.all([
    one(`GET ${routes[0]}`),
    one(`GET ${routes[0]}`, undefined, { accept: 'text/event-stream' }),
  ])
  t.equal(plain.outcome, '503 UNAVAILABLE')
  t.match(eventsIn(asEvents.body), [{ type: 'error', data: { error: { code: 'UNAVAILABLE' } } }])
  await page.waitForFunction(() => globalThis.heard.filter((type) => type === 'UNAVAILABLE').length >= 2)
  await cluster.serve(others[0])
  await page.waitForFunction(() => ['picture', 'items'].every((type) => globalThis.heard.includes(type)))
})
