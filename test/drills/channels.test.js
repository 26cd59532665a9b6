import { randomBytes } from 'node:crypto'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { LIMITS } from '#src/api/limits.js'
import { apiOf, keyed, leaseOn, metricOf } from '../support/http.js'
import { bodiesOf, collect, upTo } from '../support/messaging.js'
import { clientOf, petrelFor, startCluster } from '../support/real.js'

const TALK = { protocol: 'talk', channels: { kept: { order: 'total', window: 32 }, lossy: { reliable: false } } }
const BYTES = { 'content-type': 'application/octet-stream' }

const cluster = await startCluster(t)
const { endpoints } = cluster
const admin = await clientOf(t, endpoints)

/** A participant on each node. The one on the leader may move. */
async function onEachNode(t, session) {
  await admin.createSession(session, TALK)
  const enrol = async (first, at) => {
    const client = await clientOf(t, first === leader ? endpoints : [first], { discover: first === leader })
    return client.enroll(session, { name: `p${at}` })
  }
  const { endpoint: leader } = cluster.node(await cluster.settled())
  return Promise.all(endpoints.map(enrol))
}

t.test(
  'with the leader killed mid-stream, receivers on different nodes get everything once, in one order',
  async (t) => {
    const everyone = await onEachNode(t, 'failover')
    const heard = everyone.map((me) => collect(me, 'kept').messages)
    const leader = await cluster.settled()
    // So that the survivors have relays to lose.
    const hums = everyone.map((me) => collect(me, 'lossy').messages)
    await eventually(async () => {
      await Promise.all(everyone.map((me) => me.send('lossy', 'hum')))
      return hums.every((messages) => new Set(messages.map(({ from }) => from)).size === 2)
    })
    const sending = everyone.flatMap((me) => upTo(1000).map((n) => me.send('kept', n, { echo: true })))
    await eventually(() => heard[0].length > 100)
    await cluster.kill(leader)
    await Promise.all(sending)
    await eventually(() => heard.every(({ length }) => length >= 3000))
    t.equal(new Set(heard.map((messages) => JSON.stringify(messages))).size, 1)
    for (const { name } of everyone)
      t.equal(bodiesOf(heard[0].filter(({ from }) => from === name)).join(), upTo(1000).join())
    await cluster.serve(leader)
  },
)

t.test('16 MiB pass between nodes, with locks granted meanwhile, and best effort writes nothing', async (t) => {
  const [sender, ...others] = await onEachNode(t, 'large')
  const body = randomBytes(LIMITS.bodyBytes)
  const [kept, lossy] = ['kept', 'lossy'].map((channel) => others.map((me) => collect(me, channel).messages))
  let locks = 0
  const sending = sender.send('kept', body)
  while (kept.some(({ length }) => length === 0)) await admin.lock('beside').run(() => locks++)
  await sending
  t.ok(locks >= 10, `${locks} locks were taken meanwhile`)
  await eventually(async () => (await sender.send('lossy', 'hello'), lossy.every(({ length }) => length > 0)))
  const before = await admin.lock('beside').run(({ fence }) => fence)
  // All 16 MiB at once can keep a busy node from its clients for so long that they reconnect.
  const image = body.subarray(0, 1024 * 1024)
  const hasIt = (messages) => messages.some((message) => message.body instanceof Uint8Array)
  // A client that changes its connection loses what is on the way. A later message shows that the body is not coming.
  for (let round = 1; !lossy.every(hasIt) && round <= 20; round++) {
    await sender.send('lossy', image)
    await eventually(
      async () => (await sender.send('lossy', round), lossy.every((messages) => messages.at(-1).body === round)),
    )
  }
  t.equal(await admin.lock('beside').run(({ fence }) => fence), before + 1)
  for (const [message] of kept) t.ok(body.equals(message.body))
  for (const messages of lossy) t.ok(image.equals(messages.find((message) => message.body instanceof Uint8Array).body))
})

t.test('channels over HTTP', async (t) => {
  const [one, two] = endpoints.map((endpoint) => apiOf(endpoint))
  await admin.createSession('web', TALK)
  const lease = await leaseOn(one)
  for (const name of ['ann', 'bob']) await one('POST /v1/sessions/web/participants', { lease, name })
  const send = (api, channel, body, headers, wait = 0) =>
    api(`POST /v1/sessions/web/channels/${channel}/messages?lease=${lease}&from=ann&wait=${wait}`, body, headers)
  const receive = async (channel, options) =>
    (await two(`POST /v1/sessions/web/channels/${channel}/receive`, { lease, name: 'bob', ...options })).body

  t.equal((await one('PATCH /v1/sessions/web/channels/kept', { window: 2 })).outcome, '200')
  const image = randomBytes(200_000)
  const [first, again] = [
    await send(one, 'kept', image, { ...BYTES, ...keyed('k') }),
    await send(two, 'kept', image, { ...BYTES, ...keyed('k') }),
  ]
  t.same([again.body, again.headers['idempotent-replayed']], [first.body, 'true'])
  t.match((await send(one, 'kept', 'plain text')).body.error, { code: 'INVALID', message: /octet-stream/ })
  await send(one, 'kept', { n: 1 })
  t.match((await send(one, 'kept', '2')).body.error, { code: 'LIMIT', message: /"bob" has yet to acknowledge 2/ })
  const waiting = send(one, 'kept', '3', keyed('w'), '30s')
  const page = await receive('kept')
  t.same(
    page.messages.map(({ id, from, bytes }) => [id, from, bytes === image.toString('base64')]),
    [[first.body.id, 'ann', true]],
  )
  const next = await receive('kept', { ack: page.cursor })
  t.match(next.messages[0], { body: { n: 1 } })
  t.same((await send(two, 'kept', '3', keyed('w'), '30s')).body, (await waiting).body)
  t.same(bodiesOf((await receive('kept', { ack: next.messages[0].cursor })).messages), [3])

  const stored = () => metricOf(one, 'petrel_message_bytes')
  await send(one, 'kept', '{"id":12345678901234567890}')
  const before = await stored()
  t.equal((await send(one, 'kept', image, { ...BYTES, ...keyed('refused') })).outcome, '429 LIMIT')
  t.equal(await stored(), before, 'a refused body leaves no parts')
  const rest = await receive('kept', { ack: next.messages[0].cursor })
  t.equal(rest.messages[1].json, '{"id":12345678901234567890}')
  await receive('kept', { ack: rest.cursor })
  t.equal((await send(two, 'kept', image, { ...BYTES, ...keyed('refused') })).outcome, '200')

  await receive('lossy')
  await eventually(
    async () => (
      await send(one, 'lossy', '"hum"'),
      (await receive('lossy', { wait: 100 })).messages[0]?.body === 'hum'
    ),
  )
  t.match((await one('GET /v1/sessions/web/channels')).body, [
    { name: 'kept', overrides: { window: 2 } },
    { name: 'lossy' },
  ])
  t.equal(
    (await one('POST /v1/sessions/web/channels/kept/receive', { lease: await leaseOn(one), name: 'bob' })).outcome,
    '404 NOT_FOUND',
  )
})

t.test('groups over HTTP', async (t) => {
  const [one, two] = endpoints.map((endpoint) => apiOf(endpoint))
  t.same((await one('POST /v1/groups', 'group: web\ntopics: [web.>]\nattempts: 1')).body, { name: 'web' })
  t.equal((await one('POST /v1/groups', 'group: web\ntopics: [x]')).outcome, '409 INVALID')
  for (const api of [one, two]) await api('POST /v1/topics/web.in', { amount: 5 }, keyed('once'))
  const { id } = (
    await one('POST /v1/groups/web/instances', { lease: await leaseOn(one), name: 'curl', initial: upTo(2000) })
  ).body
  let ack = 0
  async function receive() {
    const { body } = await two(`POST /v1/instances/${id}/receive`, { ack, wait: '30s' })
    ack = body.cursor
    return body
  }
  t.match(await receive(), { role: 'primary', slot: 0, messages: { length: 0 } })
  const [work] = (await receive()).messages
  t.match(work, { topic: 'web.in', body: { amount: 5 }, state: { length: 2000 }, attempt: 1 })
  const result = { fence: work.fence, state: 5, emit: [{ topic: 'web.out', bytes: 'AQI=' }] }
  t.equal((await one(`POST /v1/instances/${id}/commit`, result)).outcome, '200')
  t.equal((await one(`POST /v1/instances/${id}/commit`, result)).outcome, '409 REVOKED')
  const [emitted] = (await receive()).messages
  await one(`POST /v1/instances/${id}/fail`, { fence: emitted.fence, cause: 'bad' })
  t.same((await one('GET /v1/groups/web/parked')).body, [
    { id: emitted.id, topic: 'web.out', attempts: 1, cause: 'bad', bytes: 'AQI=' },
  ])
  t.match((await one('GET /metrics')).body, /petrel_group_messages_parked 1\n/)
  t.equal((await one(`DELETE /v1/instances/${id}`)).outcome, '200')
  t.same((await one('POST /v1/groups/web/parked/resend')).body, { count: 1 })
  t.match((await two('GET /v1/groups/web')).body, {
    slots: [{ state: 5 }],
    pending: 1,
    parked: 0,
    instances: { length: 0 },
  })
  t.same(
    [(await one('DELETE /v1/groups/web')).outcome, (await one('DELETE /v1/groups/web?force=true')).outcome],
    ['409 INVALID', '200'],
  )
})

t.test('the command line', async (t) => {
  const petrel = petrelFor(t, endpoints)
  const run = (...args) => petrel(...args).result()
  await admin.createSession('cli', TALK)
  const reader = petrel('channel', 'receive', 'cli', 'kept', '--count', '1', '--name', 'bob')
  t.match(
    (await run('channel', 'set', 'cli', 'kept', 'window=3', 'jitter=5ms')).stdout,
    /kept +anyone +anyone +yes +total +3 +wait +5ms/,
  )
  t.match(await run('channel', 'set', 'cli', 'kept', 'windw=3'), {
    status: 1,
    stderr: /unknown quality "windw"; did you mean "window"/,
  })
  await eventually(async () => (await admin.getSession('cli')).participants.length === 1)
  await run('channel', 'send', 'cli', 'kept', '{"say":"\u009b2J"}', '--name', 'ann')
  t.same(await reader.result(), { status: 0, stdout: 'ann: {"say":"\\u009b2J"}\n', stderr: '' })

  const file = join(cluster.dir, 'group.yaml')
  await writeFile(file, '\ufeffgroup: cli\r\ntopics: [cli.>]\r\nattempts: 1\r\n')
  t.match(await run('group', 'create', file), { status: 0, stdout: 'group cli consumes cli.>\n' })
  await run('group', 'publish', 'cli.a', '{"n":1}')
  const instance = await admin.joinGroup('cli', {
    handle: () => Promise.reject(new Error('broken')),
    onError: () => undefined,
  })
  await eventually(async () => (await admin.getGroup('cli')).parked === 1)
  await instance.leave()
  t.match((await run('group', 'parked', 'cli')).stdout, /\d+ +cli\.a +1 +broken +\{"n":1\}/)
  t.equal((await run('group', 'resend', 'cli', '--all')).stdout, 'resent 1 message\n')
  t.match((await run('group', 'show', 'cli')).stdout, /messages: 1 pending, 0 parked/)
})

const LARGE_ID = '{"id":3889108265204450030}'

t.test('a topic that no group matches, over HTTP and on the command line', async (t) => {
  const api = apiOf(endpoints[0])
  const run = (...args) => petrelFor(t, endpoints)('group', ...args).result()
  t.equal((await api('POST /v1/topics/nobody', '1')).outcome, '404 NOT_FOUND')
  t.equal((await api('POST /v1/topics/nobody?optional=true', '1')).outcome, '200')
  t.match(await run('publish', 'nobody', '1'), { status: 1, stderr: /no group matches .*--optional/ })
  t.match(await run('publish', 'nobody', '1', '--optional'), { status: 0 })

  await admin.createGroup({ group: 'stray', topics: ['stray'] })
  await api('POST /v1/topics/stray', '1')
  const { id } = (await api('POST /v1/groups/stray/instances', { lease: await leaseOn(api), name: 'curl' })).body
  const receive = async (ack) => (await api(`POST /v1/instances/${id}/receive`, { ack, wait: '30s' })).body
  const [{ fence }] = (await receive((await receive(0)).cursor)).messages
  const commit = (body) => api(`POST /v1/instances/${id}/commit`, body)
  const rounded = await commit(`{"fence":${fence},"emit":[{"topic":"nobody","body":${LARGE_ID}}]}`)
  t.match([rounded.outcome, JSON.stringify(rounded.body)], ['400 INVALID', /3889108265204450030 at emit\[0\].body.id/])
  await commit({ fence, emit: [false, true].map((optional) => ({ topic: 'nobody', body: 1, optional })) })
  const parked = (await api('GET /v1/groups/stray/parked')).body
  t.match(parked, { length: 1, 0: { topic: 'nobody', unmatched: true, body: 1 } })
  const resent = await api('POST /v1/groups/stray/parked/resend')
  t.same(resent.body, { count: 0, skipped: { count: 1, lastId: parked[0].id } })
  t.match((await run('resend', 'stray', '--all')).stdout, /resent 0 messages\nthe group still has 1 parked message/)
})

t.test('a number that JavaScript cannot hold never arrives rounded', async (t) => {
  const api = apiOf(endpoints[0])
  const petrel = petrelFor(t, endpoints)
  await admin.createGroup({ group: 'ids', topics: ['ids'], attempts: 1 })
  t.equal((await api('POST /v1/topics/ids', '{"a":1,"a":2}')).outcome, '400 INVALID')
  t.match(await petrel('group', 'publish', 'ids', LARGE_ID).result(), { status: 1, stderr: /at id, which would be/ })
  await api('POST /v1/topics/ids', LARGE_ID)
  const instance = await admin.joinGroup('ids', {
    handle: () => t.fail('it got the message'),
    onError: () => undefined,
  })
  await eventually(async () => (await admin.getGroup('ids')).parked === 1)
  await instance.leave()
  t.match(await admin.listParked('ids'), [{ json: LARGE_ID, cause: /the number 3889108265204450030 at id/ }])

  await admin.createSession('ids', TALK)
  const reader = petrel('channel', 'receive', 'ids', 'kept', '--count', '2', '--name', 'bob')
  const cat = await admin.enroll('ids', { name: 'cat' })
  const lease = await leaseOn(api)
  await api('POST /v1/sessions/ids/participants', { lease, name: 'ann' })
  await eventually(async () => (await admin.getSession('ids')).participants.length === 3)
  for (const body of [LARGE_ID, '2'])
    await api(`POST /v1/sessions/ids/channels/kept/messages?lease=${lease}&from=ann`, body)
  const unreadable = await cat
    .receive('kept')
    .next()
    .catch((error) => error)
  t.match(unreadable, { code: 'INVALID', from: 'ann', json: LARGE_ID })
  unreadable.skip()
  t.match(await cat.receive('kept').next(), { value: { body: 2 } })
  t.same(await reader.result(), { status: 0, stdout: `ann: ${LARGE_ID}\nann: 2\n`, stderr: '' })
  await cat.leave()
})

t.test('over HTTP a repeated `to` names each addressee, and any other repeated key is refused', async (t) => {
  const api = apiOf(endpoints[0])
  await admin.createSession('several', TALK)
  const lease = await leaseOn(api)
  const names = ['p0', 'p1', 'p2', 'p3']
  for (const name of names) await api('POST /v1/sessions/several/participants', { lease, name })
  const channel = '/v1/sessions/several/channels/kept'
  const send = (query) => api(`POST ${channel}/messages?lease=${lease}&from=p0&${query}`, { n: 1 })
  t.same([(await send('to=p1&to=p3')).outcome, (await send('from=p1')).outcome], ['200', '400 INVALID'])
  const countOf = async (name) => (await api(`POST ${channel}/receive`, { lease, name })).body.messages.length
  t.same(await Promise.all(names.map(countOf)), [0, 1, 0, 1])
})
