// Reads of a long queue behind holders with long labels. In one piece, its waits are longer than a string can be.
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { apiOf, eventsIn, leaseOn, send } from '../support/http.js'
import { RawClient } from '../support/raw-client.js'
import { clientOf, petrelFor, startCluster } from '../support/real.js'

const WAITERS = 32_000
const GPU = '/v1/sessions/semaphore%2Fgpu'

const cluster = await startCluster(t)
const petrel = petrelFor(t, cluster.endpoints)
const run = (words) => petrel(...words.split(' ')).result()
const api = apiOf(cluster.endpoints[0])
const client = await clientOf(t, cluster.endpoints, { ttl: '1h', retryFor: '60s' })

const gpu = client.semaphore('gpu', { permits: 16 })
for (let at = 0; at < 16; at++) await gpu.acquire({ label: `holder-${at}`.padEnd(1024, '.') })
for (let at = 0; at < WAITERS; at++) gpu.acquire({ label: `waiter-${at}` }).catch(() => undefined)
await eventually(async () => (await client.listSessions())[0].waiters === WAITERS, 120_000)

/** All items of a list over HTTP, and the number of its pages. */
async function paged(route) {
  const found = { items: [], pages: 0 }
  for (let cursor = 'start'; cursor; found.pages++) {
    const { outcome, body, headers } = await api(`GET ${route}${route.includes('?') ? '&' : '?'}cursor=${cursor}`)
    if (outcome !== '200') throw new Error(`${route}: ${JSON.stringify(body)}`)
    found.items.push(...body)
    cursor = headers['next-cursor']
  }
  return found
}

t.test('why and session show print a few screens', async (t) => {
  const { status, stdout } = await run('why')
  t.equal(status, 0)
  t.match(stdout, /^32,000 waiters, \d* ?(no|wait) cycle/)
  t.ok(stdout.length < 50_000, `${stdout.length} characters`)
  t.match(await run('why waiter-31999 --session semaphore/gpu'), { status: 0, stdout: /^1 waiter,/ })
  const shown = await run('session show semaphore/gpu')
  t.match(shown, { status: 0, stdout: /waiter-99 .*\n {2}and 31,900 newer ones/ })
  t.ok(shown.stdout.length < 100_000)
})

t.test('the library gives every waiter', async (t) => {
  const waits = await client.listWaits()
  t.ok(
    waits.length === WAITERS && waits.every((wait, at) => wait.label === `waiter-${at}` && wait.blockers.length === 16),
  )
})

t.test('a query for all waits at once is refused', async (t) => {
  const raw = await RawClient.admitted(cluster.endpoints[1])
  t.teardown(() => raw.close())
  t.match(await raw.ask([{ type: 'query', id: 1, query: { type: 'waits' } }], 'refusal'), { error: { code: 'LIMIT' } })
  t.match(await api('GET /v1/waits'), { outcome: '429 LIMIT', body: { error: { message: /longer than 16 MiB/ } } })
})

t.test('HTTP gives a session in pages', async (t) => {
  const { items, pages } = await paged(`${GPU}/waiters`)
  t.ok(pages > 30 && items.length === WAITERS && items.every(({ label }, at) => label === `waiter-${at}`))
  t.match(await paged(`${GPU}/holders?limit=5`), { pages: 4, items: { length: 16 } })
  t.match((await paged('/v1/waits?label=waiter-7')).items, { length: 1, 0: { blockers: { length: 16 } } })
  const { body } = await api(`GET ${GPU}?lists=false`)
  t.same([body.waiters, body.counts.waiters], [undefined, WAITERS])
  t.equal((await api('GET /v1/waits?cursor=sessions.n1')).outcome, '400 INVALID')
})

t.test('every other list over HTTP has the same items in pages as whole', async (t) => {
  await client.createSession('room', {
    protocol: 'room',
    places: { open: 1 },
    actions: { stay: { hold: 'open' } },
    channels: { a: {}, b: {} },
  })
  const lease = await leaseOn(api)
  for (const name of ['a', 'b', 'c']) {
    await api('POST /v1/sessions/room/participants', { lease, name })
    await client.createGroup({ group: name, topics: [name], primaries: 3 })
    await client.admin.createToken(name, { kind: 'read' })
    await client.deployWorkflow({ workflow: name, tasks: { review: { user: 'nurse' }, work: {} } })
    await client.startRun(name, { id: name })
    const { body } = await api('POST /v1/requests', { lease, lock: name })
    await client.releaseGrant(`lock/${name}`, { fence: body.fence, as: 'finish' })
  }
  const whole = async (route) => (await api(`GET ${route}`)).body
  const standing = (await api(`POST /v1/leases/${lease}/renew`)).body
  const channels = await whole('/v1/sessions/room/channels')
  const lists = {
    '/v1/sessions/room/participants': (await whole('/v1/sessions/room')).participants,
    '/v1/sessions/room/receivers': channels.flatMap(({ name, receivers }) =>
      receivers.map((one) => ({ channel: name, ...one })),
    ),
    '/v1/groups/a/slots': (await whole('/v1/groups/a')).slots,
    '/v1/runs/a/history': (await whole('/v1/runs/a')).history,
    [`/v1/leases/${lease}/participants`]: standing.participants,
    [`/v1/leases/${lease}/recalls`]: standing.recalls,
  }
  for (const list of ['sessions', 'groups', 'tokens', 'workflows', 'backlog', 'runs', 'worklists/nurse'])
    lists[`/v1/${list}`] = await whole(`/v1/${list}`)
  for (const [route, items] of Object.entries(lists)) {
    t.ok(items.length > 1, route)
    t.strictSame(await paged(`${route}?limit=1`), { items, pages: items.length }, route)
  }
  t.match((await api(`POST /v1/leases/${lease}/renew?lists=false`)).body, { hasRecalls: true, recalls: undefined })
})

t.test("a worklist's stream sends the first page again, or only the changes", async (t) => {
  const streams = await Promise.all(
    ['', '?changes=true'].map(async (query) => {
      const response = await send(cluster.endpoints[0], `GET /v1/worklists/nurse/events${query}`)
      let text = ''
      response.setEncoding('utf8').on('data', (chunk) => (text += chunk))
      t.teardown(() => response.on('error', () => undefined).destroy())
      return (count) => eventually(() => eventsIn(text)[count - 1])
    }),
  )
  const [pages, changes] = streams
  const [{ data: items }] = await Promise.all(streams.map((stream) => stream(1)))
  const item = client.workItem('b', 'review', 'ann')
  await item.claim()
  t.same((await pages(2)).data, items.with(1, { ...items[1], claimedBy: 'ann' }))
  t.match(await changes(2), { type: 'changes', data: [{ id: items[1].id, claimedBy: 'ann' }] })
  await item.complete()
  t.same((await pages(3)).data, items.toSpliced(1, 1))
  t.same((await changes(3)).data, [{ id: items[1].id }])
})

t.test('no node has ended', async (t) => {
  const { nodes } = await cluster.status()
  t.ok(nodes.length === 3 && nodes.every(({ vitals }) => vitals?.counts.waiters === WAITERS))
})
