// The real OpenTelemetry SDK on the simulated cluster.
import * as api from '@opentelemetry/api'
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node'
import t from 'tap'
import { parseTraceparent } from '#src/api/traceparent.js'
import { validateOperation } from '#src/api/operations.js'
import { missingFeatureOf } from '#src/api/version-gate.js'
import { collect, setUpCluster } from '../support/messaging.js'
import { cutPower, restartAll } from '../support/sim.js'
import { ledger, untilAborted } from '../support/workflows.js'

const GIVEN = '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01'
const { ERROR, UNSET } = api.SpanStatusCode
const exporter = new InMemorySpanExporter()
let isProcessorFaulty = false
function failIfFaulty() {
  if (isProcessorFaulty) throw new Error('a faulty processor')
}
const faulty = { onStart: failIfFaulty, onEnd: failIfFaulty, forceFlush: async () => {}, shutdown: async () => {} }
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter), faulty] }).register()
t.beforeEach(() => exporter.reset())

const spans = (name) => exporter.getFinishedSpans().filter((span) => span.name === name)
const idOf = (span) => span.spanContext().spanId
const parentOf = (span) => span.parentSpanContext?.spanId
const traceparentOf = (span) => `00-${span.spanContext().traceId}-${idOf(span)}-01`
const endingOf = ({ status, attributes }) => [attributes['petrel.outcome'], status.code, attributes['error.type']]
const within = (span, work) => api.context.with(api.trace.setSpan(api.ROOT_CONTEXT, span), work)
const newSpan = (name = 'request') => api.trace.getTracer('test').startSpan(name)
const quiet = { onError: () => undefined }

/** `admin` records no spans, and each client of `traced` does. */
async function setUp(options) {
  const parts = await setUpCluster(options)
  const traced = async (more) => parts.process(undefined, { openTelemetry: api, ...more })
  return { ...parts, traced, client: (await traced({ name: 'web-1' })).client, root: newSpan() }
}

t.test('only a valid traceparent of 55 characters is stored', async (t) => {
  t.equal(parseTraceparent(GIVEN), GIVEN)
  t.equal(parseTraceparent(`cc${GIVEN.slice(2)}-${'later'.repeat(100)}`), GIVEN, 'a later version is cut down')
  for (const traceparent of [
    '',
    `${GIVEN}-more`,
    `${GIVEN}\n`,
    GIVEN.toUpperCase(),
    `ff${GIVEN.slice(2)}`,
    `00-${'0'.repeat(32)}-b7ad6b7169203331-01`,
    `${GIVEN.slice(0, 36)}${'0'.repeat(16)}-01`,
    7,
  ]) {
    t.equal(parseTraceparent(traceparent), undefined)
    const operation = { type: 'start-run', workflow: 'w', id: 'r', input: '{}', traceparent }
    t.throws(() => validateOperation(operation, 'call'), { code: 'INVALID' })
  }
  for (const type of ['start-run', 'publish', 'send'])
    t.match(missingFeatureOf({ type, traceparent: GIVEN }, 1), { version: 2 })
  t.match(missingFeatureOf({ type: 'commit', emit: [{ traceparent: GIVEN }] }, 1), { version: 2 })
})

t.test('run records a wait and a hold, and makes the hold the active span', async (t) => {
  const { call, client, root } = await setUp()
  const both = client.all([client.lock('a'), client.semaphore('b', { permits: 2 })])
  const work = async (grant) => {
    await client.getSession('lock/a')
    newSpan('work').end()
    return grant.fence
  }
  const fence = await call(within(root, () => both.run(work, { label: 'nightly' })))
  const [[wait], [hold], [inner]] = ['petrel wait', 'petrel hold', 'work'].map(spans)
  t.same([wait, hold, inner].map(parentOf), [idOf(root), idOf(root), idOf(hold)])
  t.strictSame(hold.attributes, {
    'petrel.resources': ['lock/a', 'semaphore/b'],
    'petrel.actions': ['lock', 'acquire'],
    'petrel.label': 'nightly',
    'petrel.client': 'web-1',
    'petrel.fence': fence,
    'petrel.waited_ms': 0,
    'petrel.outcome': 'finished',
  })
  t.strictSame(wait.attributes, { ...hold.attributes, 'petrel.outcome': 'granted' })
})

t.test('a wait says how it ended', async (t) => {
  const { call, client, admin } = await setUp()
  await call(admin.lock('a').acquire())
  const lock = client.lock('a')
  await t.rejects(call(lock.acquire({ timeout: 100 })), { code: 'TIMEOUT' })
  await call(lock.tryAcquire())
  await t.rejects(call(lock.acquire({ signal: AbortSignal.abort() })), { name: 'AbortError' })
  await call(client.lock('b').fire())
  t.strictSame(spans('petrel wait').map(endingOf), [
    ['failed', ERROR, 'TIMEOUT'],
    ['blocked', UNSET, undefined],
    ['cancelled', UNSET, undefined],
    ['granted', UNSET, undefined],
  ])
  t.same(spans('petrel hold'), [])
})

t.test('a hold says how it ended', async (t) => {
  const { cluster, call, client, admin, traced } = await setUp()
  await t.rejects(call(client.lock('a').run(() => Promise.reject(new RangeError('no')))), RangeError)

  const revoked = await call(client.lock('b').acquire())
  await call(admin.releaseGrant('lock/b', { fence: revoked.fence, as: 'rollback' }))
  await cluster.until(() => revoked.signal.aborted)
  await call(revoked.release())

  const { client: cutOff, host } = await traced({ ttl: 1000 })
  const lost = await call(cutOff.lock('c').acquire())
  host.block(() => true)
  await cluster.until(() => lost.signal.aborted)

  await call(client.lock('d').acquire({ owner: 'me' }))
  await call(client.close())
  t.strictSame(spans('petrel hold').map(endingOf), [
    ['aborted', ERROR, 'RangeError'],
    ['lost', ERROR, 'REVOKED'],
    ['lost', ERROR, lost.signal.reason.code],
    ['parked', UNSET, undefined],
  ])
})

t.test('a span processor that throws costs no grant', async (t) => {
  const { call, client, admin } = await setUp()
  t.teardown(() => (isProcessorFaulty = false))
  const running = client.lock('a').run(() => 'done')
  isProcessorFaulty = true
  t.equal(await call(running), 'done')
  t.ok(await call(admin.lock('a').tryAcquire()))
})

t.test('a trace follows a run into its tasks, items, children and undo tasks, through a power cut', async (t) => {
  const { cluster, call, client, admin, traced, root } = await setUp()
  await call(admin.deployWorkflow({ workflow: 'child', tasks: { inner: { transactional: true } } }))
  const tasks = {
    first: { undo: 'back' },
    each: { after: 'first', forEach: '[1, 2]' },
    kids: { after: 'each', forEach: '[1]', run: 'child' },
    last: { after: 'kids', retry: 1, timeout: '1s' },
    back: {},
  }
  await call(admin.deployWorkflow({ workflow: 'w', tasks }))
  await call(within(root, () => client.startRun('w', { id: 'r' })))
  const again = await call(client.startRun('w', { id: 'r', traceparent: GIVEN }))
  t.equal(again.created, false, 'another trace does not make another run')
  cutPower(cluster)
  restartAll(cluster)
  await cluster.elected()

  let given
  const first = ({ traceparent }) => void ((given = traceparent), newSpan('work').end())
  const handlers = { first, each: () => 1, inner: ledger().handler(), last: untilAborted, back: () => 1 }
  await within(newSpan('unrelated'), async () => call((await traced()).client.work(handlers, quiet)))
  await cluster.until(() => spans('petrel task last').length > 0)
  await call(again.cancel())
  await cluster.until(() => spans('petrel task back').length > 0)

  const ours = exporter.getFinishedSpans().filter(({ name }) => name.startsWith('petrel'))
  t.same(
    ours.map(({ name }) => name.slice('petrel '.length)),
    ['task first', 'task each', 'task each', 'task inner', 'commit inner', 'task last', 'task back'],
  )
  t.same(new Set(ours.map(parentOf)), new Set([idOf(root)]))
  t.same(new Set(ours.map((span) => span.spanContext().traceId)), new Set([root.spanContext().traceId]))
  t.equal(given, traceparentOf(root))
  t.equal(parentOf(spans('work')[0]), idOf(ours[0]))
  t.match(ours[2].attributes, { 'petrel.run': 'r', 'petrel.task': 'each', 'petrel.index': 1, 'petrel.attempt': 1 })
  t.match(ours[5], { status: { code: ERROR }, attributes: { 'error.type': 'TIMEOUT' } })
  t.equal(ours[6].attributes['petrel.undoes'], 'first')
})

t.test('a trace follows a message through retries and emits, also past a program without an SDK', async (t) => {
  const { cluster, call, client, admin, root } = await setUp()
  for (const name of ['a', 'b', 'c']) await call(admin.createGroup({ group: name, topics: [name] }))
  function handle({ attempt, emit }) {
    if (attempt === 1) throw new TypeError('not yet')
    emit('b', 'x'.repeat(200_000))
  }
  await call(client.joinGroup('a', { handle, ...quiet }))
  await call(admin.joinGroup('b', { handle: ({ emit }) => emit('c', 3) }))
  await call(client.joinGroup('c', { handle: () => undefined }))
  await call(within(root, () => client.publish('a', 1)))
  await cluster.until(() => spans('petrel handle c').length > 0)
  const [failed, handled] = spans('petrel handle a')
  t.same([failed, handled, ...spans('petrel handle c')].map(parentOf), [idOf(root), idOf(root), idOf(handled)])
  t.same([failed.attributes['error.type'], handled.status.code], ['TypeError', UNSET])
  t.match(handled.attributes, { 'petrel.group': 'a', 'petrel.topic': 'a', 'petrel.attempt': 2, 'petrel.fence': Number })

  await call(client.publish('c', 1, { traceparent: GIVEN.replace(/01$/, '00') }))
  await call(client.publish('c', 2))
  await cluster.until(() => spans('petrel handle c').length > 1)
  await cluster.run(500)
  t.same(spans('petrel handle c').slice(1).map(parentOf), [undefined], 'an unsampled trace stays unsampled')
  await t.rejects(call(client.publish('c', 1, { traceparent: 'x' })), { code: 'INVALID', message: /traceparent/ })
})

for (const reliable of [true, false]) {
  t.test(`a message on a channel with reliable: ${reliable} carries its trace`, async (t) => {
    const { cluster, call, client, admin, root } = await setUp()
    await call(admin.createSession('s', { protocol: 'p', channels: { c: { reliable } } }))
    const sender = await call(client.enroll('s', { name: 'ann' }))
    const { messages } = collect(await call(admin.enroll('s', { name: 'bob' })), 'c')
    await cluster.run(200)
    await call(within(root, () => sender.send('c', 1)))
    await call(sender.send('c', 2))
    await cluster.until(() => messages.length === 2)
    t.equal(api.trace.getSpanContext(api.propagation.extract(api.ROOT_CONTEXT, messages[0])).spanId, idOf(root))
    t.same(Object.keys(messages[1]), ['id', 'from', 'body'])
  })
}

t.test('a stored trace counts against the memory budget', async (t) => {
  const { cluster, call, admin } = await setUp()
  await call(admin.deployWorkflow({ workflow: 'w', tasks: { a: {} } }))
  await call(admin.createGroup({ group: 'g', topics: ['g'] }))
  let runs = 0
  function used() {
    const { usedByKind: kinds } = cluster.reference.memory.view()
    return kinds.runs + kinds.messages
  }
  async function costOf(act, traceparent) {
    await cluster.run(500)
    const before = used()
    await call(act({ traceparent }))
    await cluster.run(500)
    return used() - before
  }
  for (const act of [
    (options) => admin.publish('g', 1, options),
    (options) => admin.startRun('w', { id: `r${runs++}`, ...options }),
  ]) {
    await costOf(act)
    t.equal((await costOf(act, GIVEN)) - (await costOf(act)), 127)
  }
})

t.test('a cluster at version 1 takes the work without its trace, until it is upgraded', async (t) => {
  const { cluster, call, client, admin, root } = await setUp({ version: 1 })
  await call(admin.deployWorkflow({ workflow: 'w', tasks: { a: {} } }))
  for (const name of ['g', 'h']) await call(admin.createGroup({ group: name, topics: [name] }))
  const seen = []
  await call(client.work({ a: ({ traceparent }) => void seen.push(traceparent) }))
  await call(client.joinGroup('g', { handle: ({ message, emit }) => (seen.push(message.traceparent), emit('h', 1)) }))
  await call(client.joinGroup('h', { handle: ({ message }) => void seen.push(message.traceparent && 'emitted') }))
  async function tracesSeen() {
    await call(within(root, () => client.startRun('w')))
    await call(client.publish('g', 1, { traceparent: GIVEN }))
    await cluster.until(() => seen.length === 3)
    return seen.splice(0)
  }
  t.strictSame(await tracesSeen(), [undefined, undefined, undefined])
  await call(admin.admin.upgrade())
  await cluster.run(1000)
  t.strictSame(await tracesSeen(), [traceparentOf(root), GIVEN, 'emitted'])
})
