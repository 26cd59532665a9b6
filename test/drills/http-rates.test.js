import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { Child, eventually, PETREL } from '#chaos/process/child.js'
import { apiOf, keyed, leaseOn } from '../support/http.js'
import { startCluster } from '../support/real.js'

const cluster = await startCluster(t)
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

t.test('a bad figure gets an error that names it and gives its range', async (t) => {
  const messageOf = async (answer) => (await answer).body.error.message
  for (const [bad, message] of [
    [{ cost: 0 }, /cost: expected a whole number from 1 to \d+, not 0$/],
    [{ limit: 2.5 }, /limit: expected a whole number from 1 to \d+, not 2.5$/],
    [{ priority: 1.5 }, /priority: expected a whole number from -1000000 to 1000000, not 1.5$/],
    [{ fair: { key: 'k', weight: 0 } }, /fair.weight: expected a whole number from 1 to 1000, not 0$/],
    [{ adopt: -1 }, /adopt: expected a whole number of at least \d, not -1$/],
  ])
    t.match(await messageOf(ask({ rate: 'a', ...bad })), message)
  const charging = api('POST /v1/grants/1/finish', { lease, charges: [{ rate: 'a', cost: -1 }] })
  t.match(await messageOf(charging), /charges.0.cost: expected a whole number from 0 to \d+, not -1$/)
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
  t.same(await refresh(fresh.fence), { id, status: 'waiting', fence: null, waitedMs: null })
  t.equal((await api(`DELETE /v1/requests/${id}`)).body.status, 'cancelled')
})

t.test('a node replaces a grant that it hears of late, unless the call has an idempotency key', async (t) => {
  const leader = await cluster.settled()
  const follower = cluster.nodes.find(({ name }) => name !== leader)
  const [direct, frozen] = [apiOf(cluster.node(leader).endpoint), apiOf(follower.endpoint)]
  const gate = (await direct('POST /v1/requests', { lease, rwLock: 'gate', action: 'write' })).body
  const all = [
    { rwLock: 'gate', action: 'read' },
    { rate: 'frozen', limit: 10, per: '20s' },
  ]
  const waiting = [{ label: 'plain' }, { label: 'keyed', headers: keyed('frozen') }].map(({ label, headers }) =>
    frozen('POST /v1/requests?wait=1m', { lease, all, label }, headers),
  )
  const session = async () => (await direct('GET /v1/sessions/rate%2Ffrozen')).body
  const fences = async () => Object.fromEntries((await session()).holders.map(({ label, fence }) => [label, fence]))
  await eventually(async () => ((await session()).waiters?.length === 2 ? true : undefined))

  // Both requests are granted while their node is frozen, and it stays frozen for more than 8% of the window.
  const { pid } = cluster.children.get(follower.name).process
  process.kill(pid, 'SIGSTOP')
  let late
  try {
    await direct(`POST /v1/grants/${gate.fence}/finish`, { lease })
    late = await fences()
    await sleep(1700)
  } finally {
    process.kill(pid, 'SIGCONT')
  }
  const [plain, withKey] = (await Promise.all(waiting)).map(({ body }) => body)
  t.ok(plain.status === 'granted' && plain.fence > late.plain, 'the caller sees only the fresh grant')
  t.match(withKey, { status: 'granted', fence: late.keyed, late: true })
  t.same(await fences(), { plain: plain.fence, keyed: late.keyed })
  t.equal((await session()).marking.available, 8, 'the late grant has returned its token')
})

t.test('petrel rate pause makes a rate grant nothing, until it is resumed', async (t) => {
  const pause = (duration) =>
    new Child([...PETREL, 'rate', 'pause', 'c', duration, '--endpoints', cluster.endpoints[0]]).result()
  t.match(await pause('0'), { status: 1, stderr: /pause: expected/ })
  t.match(await pause('1h'), { status: 0, stdout: 'rate c grants nothing for at least 1h' })
  t.match(await ask({ rate: 'c', try: true }), { outcome: '409 TIMEOUT', body: { error: { message: /pause/ } } })
  const resumed = await new Child([...PETREL, 'rate', 'resume', 'c', '--endpoints', cluster.endpoints[0]]).result()
  t.match(resumed, { status: 0, stdout: 'rate c is not paused now' })
  t.equal((await ask({ rate: 'c', try: true })).outcome, '200')

  await api('POST /v1/rates/c/pause', { duration: '1h' })
  const { id } = (await ask({ rate: 'c' })).body
  t.equal((await api('POST /v1/rates/c/resume')).outcome, '200')
  t.equal((await api(`GET /v1/requests/${id}`)).body.status, 'granted')
})
