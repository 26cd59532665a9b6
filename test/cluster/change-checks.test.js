import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { ThreadedDefinitionCompiler } from '#src/node/definition-compiler.js'
import { rawClients } from '../support/reads.js'

const POOLS = {
  protocol: 'pools',
  params: { a: 1, b: 1 },
  places: { a: 'a', b: 'b' },
  actions: { left: { hold: 'a' }, right: { hold: 'b' } },
  invariants: 'running.left + running.right <= 3',
}
const BROKEN = { code: 'INVALID', message: /the change fails its check: broken invariant/ }

async function setUp() {
  const cluster = new SimCluster({ size: 3 })
  await cluster.elected()
  const client = await cluster.connect()
  const call = (promise) => cluster.await(promise)
  await call(client.createSession('s', POOLS))
  return { cluster, client, call, params: async () => (await call(client.getSession('s'))).definition.params }
}

t.test('a refused change fails alone, and each change of a batch is checked after the earlier ones', async (t) => {
  const { client, call, params } = await setUp()
  const changes = [{ a: 2 }, { b: 2 }, { a: 1 }, { b: 2 }].map((change) => client.setParams('s', change))
  const outcomes = await call(Promise.allSettled(changes))
  t.match(outcomes, [{ status: 'fulfilled' }, { reason: BROKEN }, { status: 'fulfilled' }, { status: 'fulfilled' }])
  t.same(await params(), { a: 1, b: 2 })
  await call(client.setParams('s', { a: 9 }, { force: true }))
  t.same(await params(), { a: 9, b: 2 })
  await t.rejects(call(client.setParams('s', { c: 1 })), { code: 'INVALID', message: /param/ })
  await t.rejects(call(client.setParams('none', { a: 1 })), { code: 'NOT_FOUND' })
})

t.test('raw operations are checked, and the batches behind them keep their order without a resend', async (t) => {
  const { cluster, params } = await setUp()
  const [raw] = await rawClients(cluster, 1)
  raw.send({ type: 'open', ttl: 9000, tag: 0 })
  await cluster.until(() => raw.of('opened').length > 0)
  const [{ lease }] = raw.of('opened')
  const definition = JSON.stringify({ ...POOLS, params: { a: 3, b: 3 } })
  const operations = [
    { type: 'set', session: 's', params: { a: 3 } },
    { type: 'skip' },
    { type: 'update-session', session: 's', definition },
    { type: 'set', session: 's', params: { a: 0 } },
  ]
  operations.forEach((operation, seq) => raw.send({ type: 'batch', lease, seq, ack: 0, operations: [operation] }))
  await cluster.run(500)
  t.match(
    raw.of('replies').flatMap(({ replies }) => replies),
    [{ error: BROKEN }, { status: 'ok' }, { error: BROKEN }, { status: 'ok' }],
  )
  t.same(await params(), { a: 0, b: 1 })
})

/** Opens a raw client whose checks each wait until the test calls `finishCheck`. */
async function setUpSlowChecks() {
  const { cluster, params } = await setUp()
  const [raw] = await rawClients(cluster, 1)
  raw.send({ type: 'open', ttl: 60_000, tag: 0 })
  await cluster.until(() => raw.of('opened').length > 0)
  const [{ lease }] = raw.of('opened')
  const { changeChecks } = cluster.leader.run.service
  const { compiler } = changeChecks
  const waiting = []
  changeChecks.compiler = {
    checkChange: (...given) =>
      new Promise((resolve) => waiting.push(resolve)).then(() => compiler.checkChange(...given)),
  }
  const send = (seq, ...operations) => raw.send({ type: 'batch', lease, seq, ack: 0, operations })
  const finishCheck = async () => {
    await cluster.until(() => waiting.length > 0)
    waiting.shift()()
    await cluster.run(200)
  }
  return { raw, params, waiting, send, finishCheck }
}
const setA = (a) => ({ type: 'set', session: 's', params: { a } })

t.test('an operation does not wait for the checks of later ones, which end with their connection', async (t) => {
  const { raw, params, waiting, send, finishCheck } = await setUpSlowChecks()
  send(0, setA(2), { type: 'skip' }, setA(1), setA(0))
  await finishCheck()
  t.equal(raw.of('replies').flatMap(({ replies }) => replies).length, 2)
  raw.handler.closed()
  await finishCheck()
  t.same([waiting.length, await params()], [0, { a: 2, b: 1 }])
})

t.test('an operation that was lost is taken from a resend, although later ones are being checked', async (t) => {
  const { params, send, finishCheck } = await setUpSlowChecks()
  send(1, setA(2))
  send(0, { type: 'skip' }, setA(2))
  await finishCheck()
  await finishCheck()
  t.same(await params(), { a: 2, b: 1 })
})

t.test('an update and its dry run are checked with the grants that run under earlier rules', async (t) => {
  const { client, call } = await setUp()
  const one = {
    protocol: 'one',
    params: { n: 0 },
    places: { old: 1, fresh: 'n' },
    actions: { go: { hold: 'old' } },
    invariants: 'running.go <= 1',
  }
  const moved = { ...one, params: { n: 1 }, actions: { go: { hold: 'fresh' } } }
  t.same((await call(client.updateSession('u', one))).warnings, [])
  const me = await call(client.enroll('u', { name: 'me' }))
  const grant = await call(me.action('go').acquire())
  for (const dryRun of [true, false]) await t.rejects(call(client.updateSession('u', moved, { dryRun })), BROKEN)
  const forced = await call(client.updateSession('u', moved, { dryRun: true, force: true }))
  t.match(forced.warnings, [/^broken invariant/])
  await call(client.setParams('u', { n: 1 }))
  await call(client.setParams('u', { n: 0 }))
  await call(client.updateSession('u', moved))
  await t.rejects(call(client.setParams('u', { n: 2 })), BROKEN)
  await call(grant.release())
  await call(client.setParams('u', { n: 1 }))
})

t.test('a creation waits for one check of a change, however many are queued', async (t) => {
  const compiler = new ThreadedDefinitionCompiler()
  t.teardown(() => compiler.close())
  const order = []
  const change = () =>
    compiler.checkChange(undefined, { type: 'set', session: 's', params: {} }).then(() => order.push('set'))
  const changes = [change(), change(), change()]
  await Promise.all([
    ...changes,
    compiler
      .prepareProtocol({ type: 'prepare-protocol', text: JSON.stringify(POOLS) })
      .then(() => order.push('create')),
  ])
  t.same(order, ['set', 'create', 'set', 'set'])
})
