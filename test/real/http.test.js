import { readFile } from 'node:fs/promises'
import { connect } from 'node:net'
import t from 'tap'
import { Child, eventually } from '#chaos/process/child.js'
import { Prng } from '#chaos/random.js'
import { untilHeapsReported } from '../support/heaps.js'
import { apiOf, keyed, leaseOn, metricOf, untilOpen, watch } from '../support/http.js'
import { startCluster } from '../support/real.js'

const PAGE = 'https://app.example.com'
const cluster = await startCluster(t, { config: `origins: ['${PAGE}']\n` })
const [one, two, three] = cluster.endpoints.map((endpoint) => apiOf(endpoint))
const manual = await readFile('docs/http.md', 'utf8')
const ask = (api, lease, body, headers) => api('POST /v1/requests', { lease, ...body }, headers)

t.test('seeded bad input stops no node and changes no state', async (t) => {
  const hashes = async () => (await cluster.status()).nodes.map(({ stateHash }) => stateHash)
  await untilHeapsReported(cluster)
  const before = await hashes()
  const { paths } = (await one('GET /openapi.json')).body
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map((rest) => [path, ...rest]),
  )
  const segments = ['%', '%ff', '..', '%00', '__proto__', '9'.repeat(30), `1-${'a'.repeat(32)}`, 'x'.repeat(2000)]
  const values = [null, [], [[null]], -1.5, { ['__proto__']: [] }, Array(2000).fill({})]
  const unreadable = ['{', '['.repeat(5000), Buffer.from([0xff, 0xfe])]
  const texts = [...unreadable, '[]', 'null', '"\\ud800"', '{"__proto__":{}}']
  const outcomes = new Set()
  const prng = new Prng(1)
  // Any name is a role, whose stream would never end.
  const fuzzed = routes.filter(([path]) => /^\/v1\/(?!backup|worklists.*events)/.test(path))
  for (let round = 0; round < 300 * Number(process.env.SEEDS ?? 1); round++) {
    const [path, method, { requestBody }] = prng.pick(fuzzed)
    const fields = requestBody?.content['application/json']?.schema.properties ?? {}
    const keys = [...Object.keys(fields), 'stray']
    const isTyped = (key) => !fields[key] || Object.keys(fields[key]).some((word) => word !== 'description')
    // Null gives a limit its default, so one value is a list of lists, which no field with a type takes.
    const wrong = { [prng.pick(keys)]: prng.pick(values), [prng.pick(keys.filter(isTyped))]: [[]] }
    // Any JSON makes a message.
    const isMessage = requestBody?.content['application/octet-stream'] !== undefined
    const body = isMessage ? prng.pick(unreadable) : prng.chance(0.4) ? prng.pick(texts) : JSON.stringify(wrong)
    const url = path.replace(/\{\w+\}/g, () => prng.pick(segments)) + prng.pick(['', '', '', '?wait=never', '?%=%'])
    const headers = { 'content-length': Buffer.byteLength(body), ...(prng.chance(0.2) && keyed('k'.repeat(300))) }
    if (url.endsWith('/events')) headers['last-event-id'] = prng.pick(['x', '9'.repeat(15)])
    const { outcome } = await prng.pick([one, two, three])(`${method.toUpperCase()} ${url}`, body, headers)
    outcomes.add(method === 'get' && outcome === '200' ? 'read' : outcome)
  }
  t.same(
    [...outcomes].filter((outcome) => !/^(read|400 INVALID|404 \w+|413 LIMIT)$/.test(outcome)),
    [],
  )
  t.same(await hashes(), before)
})

t.test("the manual's walk-through prints what it says", async (t) => {
  const [, script] = /```sh\n(.*?)```/s.exec(manual)
  const nodes = cluster.endpoints.map((endpoint, at) => `N${at + 1}=${endpoint}`).join(' ')
  const aimed = `${nodes}\n${script.replace(/^N1=.*\n/, '')}`
  if (/:740\d/.test(aimed)) throw new Error('the walk-through names a default port beyond its first line')
  const { stdout, stderr } = await new Child(['sh', '-e', '-c', aimed], { env: { PATH: process.env.PATH } }).result()
  t.equal(stderr, '')
  t.same(stdout.trim().split('\n'), script.match(/(?<=^# → ).*/gm))
})

t.test('an election tells who leads', async (t) => {
  const [lease, value] = [await leaseOn(one), { url: 'http://one', tags: [1, null] }]
  const { fence } = (await ask(one, lease, { election: 'chair', value })).body
  t.has((await two('GET /v1/elections/chair')).body, { leader: { value, fence, client: '127.0.0.1' } })
  await one(`POST /v1/grants/${fence}/finish`, { lease })
  t.same((await two('GET /v1/elections/chair')).body, { leader: null })
})

t.test("a caller cannot touch another's lease or grants", async (t) => {
  const [ann, eve] = [await leaseOn(one), await leaseOn(two)]
  const { fence, id } = (await ask(one, ann, { lock: 'mine' })).body
  const forged = `${ann.split('-')[0]}-${eve.split('-')[1]}`
  t.equal((await two(`POST /v1/grants/${fence}/finish`, { lease: eve })).outcome, '404 NOT_FOUND')
  t.equal((await two(`POST /v1/grants/${fence}/abort`, { lease: forged })).outcome, '404 LEASE_LOST')
  t.equal((await two(`POST /v1/leases/${forged}/renew`)).outcome, '404 LEASE_LOST')
  t.equal((await two(`DELETE /v1/leases/${forged}`)).outcome, '404 LEASE_LOST')
  for (const method of ['GET', 'DELETE']) {
    t.equal((await two(`${method} /v1/requests/${id.replace(ann, forged)}`)).outcome, '404 LEASE_LOST')
  }
  t.match((await three(`GET /v1/requests/${id}`)).body, { status: 'granted', fence })
})

t.test('a dropped poll keeps its place, and tries, timeouts and cancels leave none', async (t) => {
  const lease = await leaseOn(one)
  const { fence } = (await ask(one, lease, { all: [{ lock: 'q' }, { semaphore: 's', permits: 2, count: 2 }] })).body
  t.equal((await ask(two, lease, { semaphore: 's', permits: 2, try: true })).outcome, '409 TIMEOUT')
  t.equal((await two('POST /v1/requests?wait=1m', { lease, lock: 'q', timeout: 50 })).outcome, '409 TIMEOUT')
  const waits = []
  for (const label of ['cancelled', 'first', 'second'])
    waits.push((await ask(two, lease, { lock: 'q', label, fire: label === 'second' })).body.id)
  t.equal((await one(`DELETE /v1/requests/${waits[0]}`)).body.status, 'cancelled')
  const dropping = new AbortController()
  const dropped = three(`GET /v1/requests/${waits[1]}?wait=1m`, undefined, {}, dropping.signal)
  const fired = three(`GET /v1/requests/${waits[2]}?wait=1m`)
  await untilOpen(three, 2)
  dropping.abort()
  await t.rejects(dropped)
  await untilOpen(three, 1)
  t.same(
    (await one('GET /v1/waits')).body.map(({ label }) => label),
    ['first', 'second'],
  )
  await two(`POST /v1/grants/${fence}/finish`, { lease })
  const first = (await one(`GET /v1/requests/${waits[1]}`)).body
  await two(`POST /v1/grants/${first.fence}/finish`, { lease })
  t.match((await fired).body, { status: 'done', fence: first.fence + 1 })
})

t.test('a renewal carries recalls until they are confirmed, and a repeat hides no revocation', async (t) => {
  const lease = await leaseOn(one)
  const { fence, id } = (await ask(one, lease, { lock: 'r' }, keyed('r'))).body
  await two('POST /v1/sessions/lock%2Fr/release', { fence, as: 'rollback' })
  const recalls = async () => (await three(`POST /v1/leases/${lease}/renew`)).body.recalls
  t.match(await recalls(), [{ request: id, fence, error: { code: 'REVOKED' } }])
  t.equal((await ask(two, lease, { lock: 'r' }, keyed('r'))).outcome, '409 REVOKED')
  t.equal((await ask(two, lease, { lock: 'r', try: true })).outcome, '409 TIMEOUT')
  await one(`POST /v1/grants/${fence}/abort`, { lease })
  t.same(await recalls(), [])
  t.equal((await ask(two, lease, { lock: 'r', try: true })).outcome, '200')
  t.equal((await ask(two, lease, { lock: 'r' }, keyed('r'))).outcome, '409 CLOSED', 'nor one that has been confirmed')
})

t.test('participants enrol, act, park, adopt and leave, in view of a watcher', async (t) => {
  const actions = { work: { role: 'member', hold: 'free', onAbort: 'park' } }
  const protocol = { protocol: 'club', params: { n: 1 }, roles: { member: {} }, places: { free: 'n' }, actions }
  t.equal((await one('POST /v1/sessions', { name: '../club', protocol })).outcome, '200')
  t.equal((await one('POST /v1/sessions', { name: '../club', protocol, params: { n: 2 } })).outcome, '409 INVALID')
  const watcher = await watch(t, cluster.endpoints[2], '../club')
  const [lease, other] = [await leaseOn(one), await leaseOn(one)]
  await two('POST /v1/sessions/..%2Fclub/participants', { lease, name: 'ann\n', role: 'member' })
  const work = { session: '../club', action: 'work', participant: 'ann\n' }
  t.equal((await ask(one, other, work)).outcome, '403 FORBIDDEN')
  const { fence, id } = (await ask(one, lease, work)).body
  t.equal(
    (await two('POST /v1/sessions/..%2Fclub/participants/ann%0A/leave', { lease: other })).outcome,
    '404 NOT_FOUND',
  )
  await two('POST /v1/sessions/..%2Fclub/participants/ann%0A/leave', { lease })
  t.equal((await one(`GET /v1/requests/${id}`)).outcome, '409 CLOSED')
  const adopted = (await ask(two, other, { adopt: fence })).body
  await one(`POST /v1/grants/${adopted.fence}/finish`, { lease: other })
  await two('PATCH /v1/sessions/..%2Fclub', { params: { n: 3 } })
  t.same((await one('GET /v1/sessions/..%2Fclub')).body.marking, { free: 3 })
  await one('DELETE /v1/sessions/..%2Fclub')
  const { id: last } = await watcher.sees('closed')
  const story = watcher.events().flatMap(({ type }) => (type.endsWith('abled') ? [] : type))
  t.equal(story.join(' '), 'picture joined started finished left started finished closed')
  const resumed = await watch(t, cluster.endpoints[1], '../club', { 'last-event-id': last })
  t.ok((await resumed.sees('picture')).id >= last)
})

t.test('only the pages that the guard allows get an answer that they can read', async (t) => {
  for (const headers of [{ origin: 'https://other.example' }, { host: 'other.example' }]) {
    const refused = await one('POST /v1/leases', {}, headers)
    t.same([refused.outcome, refused.headers['access-control-allow-origin']], ['403 FORBIDDEN', undefined])
  }
  const preflight = await one('OPTIONS /v1/leases', undefined, { origin: PAGE })
  t.same([preflight.outcome, preflight.headers['access-control-allow-origin']], ['204', PAGE])
  t.match(await one('GET /v1/leases'), { outcome: '405 INVALID', headers: { allow: 'POST' } })
})

t.test('limits refuse new calls, and not renewals', async (t) => {
  const lease = await leaseOn(one)
  await ask(one, lease, { lock: 'full' })
  const { id } = (await ask(one, lease, { lock: 'full' })).body
  const poll = one(`GET /v1/requests/${id}?wait=1m`)
  await untilOpen(one, 1)
  await one('PATCH /v1/limits', { connections: 1 })
  t.equal((await one('GET /v1/sessions')).outcome, '429 LIMIT')
  t.equal((await one(`POST /v1/leases/${lease}/renew`)).outcome, '200')
  await one('PATCH /v1/limits', { connections: null, frameBytes: 65_536 })
  t.equal((await one('PUT /v1/sessions/big', '#'.repeat(65_537))).outcome, '413 LIMIT')
  await two(`DELETE /v1/leases/${lease}`)
  t.equal((await poll).outcome, '404 LEASE_LOST')
})

t.test('scopes hold, and revoking a token ends its polls and streams', async (t) => {
  const bearerOf = async (name, scope) => {
    const { secret } = (await one('POST /v1/tokens', { name, scope })).body
    return { authorization: `Bearer ${secret}` }
  }
  const bearer = await bearerOf('team', { kind: 'client', prefixes: ['team/'] })
  const team = apiOf(cluster.endpoints[1], bearer)
  t.equal((await two('POST /v1/leases', {}, await bearerOf('reader', { kind: 'read' }))).outcome, '403 FORBIDDEN')
  const lease = await leaseOn(team)
  t.equal((await ask(team, lease, { lock: 'elsewhere' })).outcome, '403 FORBIDDEN')
  for (const route of [
    'GET /v1/sessions/prod/events',
    'GET /v1/sessions/prod',
    'GET /v1/backup',
    'PATCH /v1/limits',
    'DELETE /v1/members/n3',
    'DELETE /v1/tokens/reader',
  ]) {
    t.equal((await team(route)).outcome, '403 FORBIDDEN', route)
  }
  t.equal((await two(`POST /v1/leases/${lease}/renew`)).outcome, '404 LEASE_LOST', 'without its token')
  await ask(team, lease, { lock: 'team/a' })
  const poll = team('POST /v1/requests?wait=1m', { lease, lock: 'team/a' })
  const watcher = await watch(t, cluster.endpoints[1], 'lock/team/a', bearer)
  await eventually(async () => (await team('GET /v1/waits')).body.length === 1)
  await one('DELETE /v1/tokens/team')
  t.equal((await poll).outcome, '401 FORBIDDEN')
  t.equal((await watcher.sees('error')).data.error.code, 'FORBIDDEN')
  t.equal((await team('GET /metrics')).outcome, '401 FORBIDDEN')
})

t.test('a caller that offers another protocol is served, and one that reads no answers is cut off', async (t) => {
  const offering = apiOf(cluster.endpoints[0], { connection: 'Upgrade', upgrade: 'h2c' })
  t.equal((await offering('GET /v1/status')).outcome, '200')
  t.match((await offering('POST /v1/leases', { ttl: '1s' })).body, { ttlMs: 1000 })

  const [host, port] = cluster.endpoints[0].split(':')
  const socket = connect(port, host).on('error', () => undefined)
  socket.write(`GET /openapi.json HTTP/1.1\r\nHost: ${host}\r\n\r\n`.repeat(1000))
  let heard = ''
  socket.on('data', (chunk) => (heard += chunk))
  await eventually(() => socket.closed)
  t.ok(heard.split('HTTP/1.1 200').length < 100)
})

t.test('the metrics are those that the manual lists', async (t) => {
  const served = (await one('GET /metrics')).body.match(/(?<=^# TYPE )petrel_\w+/gm)
  const names = new Set((await readFile('docs/monitoring.md', 'utf8')).match(/petrel_\w+/g))
  const listed = [...names].filter((name) => !name.includes('certificate'))
  t.same(served.sort(), listed.sort())
  t.equal(await metricOf(one, 'petrel_voters_linked'), 3)
  t.equal(await metricOf(one, 'petrel_http_requests_total{route="/v1/leases",status="405"}'), 1)
  t.ok((await metricOf(one, 'petrel_disk_sync_seconds_count')) > 0)
})

t.test('a key gives the first answer after the node that gave it has died', async (t) => {
  const handOver = () => one('POST /v1/leader/transfer', {}, keyed('hand-over'))
  const { leader } = (await handOver()).body
  t.equal((await handOver()).body.leader, leader)
  const dying = apiOf(cluster.node(leader).endpoint)
  const survivor = apiOf(cluster.nodes.find(({ name }) => name !== leader).endpoint)
  t.equal((await dying('POST /v1/leases', {}, keyed('short'))).outcome, '400 INVALID')
  const story = async (api) => {
    const lease = (await api('POST /v1/leases', { ttl: '5m' }, keyed('a key for the lease'))).body.id
    const held = (await ask(api, lease, { lock: 'k' }, keyed('held'))).body
    const waiting = (await ask(api, lease, { lock: 'k' }, keyed('waiting'))).body
    const token = (await api('POST /v1/tokens', { name: 'k' }, keyed('a key for the token'))).body
    return { lease, held, waiting, token }
  }
  const first = await story(dying)
  const { lease, held, waiting, token } = first
  const { body: backup } = await dying('GET /v1/backup')
  t.match(backup, 'lock/k')
  for (const secret of [lease.split('-')[1], token.secret, 'a key for']) t.notOk(backup.includes(secret))
  const poll = survivor(`GET /v1/requests/${waiting.id}?wait=1m`)
  await cluster.kill(leader)
  t.same(await story(survivor), first)
  t.equal((await ask(survivor, lease, { lock: 'other' }, keyed('held'))).outcome, '409 INVALID')
  t.equal((await survivor('GET /v1/sessions/lock%2Fk')).body.waiters.length, 1)
  await survivor(`POST /v1/grants/${held.fence}/finish`, { lease })
  t.equal((await poll).body.status, 'granted')
  t.ok((await metricOf(survivor, 'petrel_leader_changes_total')) >= 2)
})
