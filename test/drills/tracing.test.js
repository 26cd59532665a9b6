// Traces on a real node: the library's own loading of the API, HTTP, the command line, and the released library.
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node'
import t from 'tap'
import { PETREL } from '#chaos/process/child.js'
import { apiOf, keyed, leaseOn } from '../support/http.js'
import { clientOf, spawnFor, startCluster } from '../support/real.js'
import { buildRelease, needingRelease } from '../support/release.js'
import { gate } from '../support/workflows.js'

const FIRST = '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01'
const SECOND = '00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01'

const { endpoints } = await startCluster(t, { size: 1 })
const client = await clientOf(t, endpoints)
const api = apiOf(endpoints[0])
const petrel = (TRACEPARENT, ...args) =>
  spawnFor(t, [...PETREL, ...args], {
    env: { ...process.env, PETREL_ENDPOINTS: endpoints.join(), TRACEPARENT },
  }).result()

t.test('the library finds an SDK that is registered after it has connected', async (t) => {
  await client.lock('before').run(() => undefined)
  const exporter = new InMemorySpanExporter()
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register()
  await client.lock('after').run(() => undefined)
  t.same(
    exporter.getFinishedSpans().map(({ name, attributes }) => `${name} ${attributes['petrel.resources']}`),
    ['petrel wait lock/after', 'petrel hold lock/after'],
  )
})

t.test('the library works where an SDK is registered but the API package cannot be found', async (t) => {
  const program = `
    import Module from 'node:module'
    import { connect } from 'petrel'
    const resolve = Module._resolveFilename
    Module._resolveFilename = (name, ...rest) => resolve(name === '@opentelemetry/api' ? './not-installed' : name, ...rest)
    globalThis[Symbol.for('opentelemetry.js.api.1')] = { trace: {} }
    const client = await connect({ endpoints: '${endpoints[0]}' })
    console.log(await client.lock('a').run(() => 'held'))
    await client.close()`
  t.match(await spawnFor(t, [process.execPath, '--input-type=module', '-e', program]).result(), { stdout: 'held\n' })
})

t.test('an HTTP worker gets the trace of a start over HTTP or from the command line', async (t) => {
  await client.deployWorkflow({ workflow: 'w', tasks: { a: {} } })
  const start = (id, headers) => api('POST /v1/runs', { workflow: 'w', id }, headers)
  await start('http', { traceparent: FIRST, ...keyed('k') })
  t.equal((await start('http', { traceparent: SECOND, ...keyed('k') })).headers['idempotent-replayed'], 'true')
  await start('malformed', { traceparent: 'x' })
  await petrel(SECOND, 'run', 'start', 'w', '--id', 'cli')
  t.match((await petrel('x', 'run', 'start', 'w', '--id', 'warned')).stderr, /TRACEPARENT is ignored/)
  const worker = await api('POST /v1/workers', { lease: await leaseOn(api), tasks: ['a'], concurrency: 4 })
  const { jobs } = (await api(`POST /v1/workers/${worker.body.id}/receive`, { wait: '5s' })).body
  t.strictSame(Object.fromEntries(jobs.map(({ runId, traceparent }) => [runId, traceparent])), {
    http: FIRST,
    malformed: undefined,
    cli: SECOND,
    warned: undefined,
  })
})

t.test('an HTTP instance gets the trace of a publish, and can give one to what it emits', async (t) => {
  await client.createGroup({ group: 'g', topics: ['g'] })
  const { id } = (await api('POST /v1/groups/g/instances', { lease: await leaseOn(api), name: 'i' })).body
  let ack = 0
  async function handleNext(emit = [], headers = {}) {
    for (;;) {
      const { messages, cursor } = (await api(`POST /v1/instances/${id}/receive`, { ack, wait: '5s' })).body
      ack = cursor
      if (messages.length === 0) continue
      await api(`POST /v1/instances/${id}/commit`, { fence: messages[0].fence, emit }, headers)
      return messages[0].traceparent
    }
  }
  await api('POST /v1/topics/g', {}, { traceparent: FIRST })
  t.equal(await handleNext([{ topic: 'g', body: 1 }], { traceparent: SECOND }), FIRST)
  t.equal(await handleNext(), SECOND)
  await petrel(FIRST, 'group', 'publish', 'g', '1')
  t.equal(await handleNext(), FIRST)
})

t.test('a channel carries the trace from HTTP and from the command line', async (t) => {
  await client.createSession('s', { protocol: 'p', channels: { c: {} } })
  const lease = await leaseOn(api)
  await api('POST /v1/sessions/s/participants', { lease, name: 'ann' })
  await api(`POST /v1/sessions/s/channels/c/messages?lease=${lease}&from=ann&echo=true`, {}, { traceparent: FIRST })
  await petrel(SECOND, 'channel', 'send', 's', 'c', '1')
  const { messages } = (await api('POST /v1/sessions/s/channels/c/receive', { lease, name: 'ann' })).body
  t.same(
    messages.map(({ traceparent }) => traceparent),
    [FIRST, SECOND],
  )
})

t.test('the released library handles traced work', needingRelease(), async (t) => {
  const { connect } = await (await buildRelease()).load('client/index.js')
  const old = await connect({ endpoints })
  t.teardown(() => old.close())
  await client.deployWorkflow({ workflow: 'old', tasks: { b: {} } })
  await old.work({ b: () => 'done' })
  t.match(await (await client.startRun('old', { traceparent: FIRST })).result(), { status: 'done' })
  for (const name of ['old', 'new']) await client.createGroup({ group: name, topics: [name] })
  const arrived = gate()
  await old.joinGroup('old', { handle: ({ message, emit }) => emit('new', message.body) })
  await client.joinGroup('new', { handle: ({ message }) => arrived.open(message) })
  await client.publish('old', 7, { traceparent: FIRST })
  t.match(await arrived, { body: 7, traceparent: FIRST })
})
