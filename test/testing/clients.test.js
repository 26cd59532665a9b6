import { existsSync } from 'node:fs'
import { createTestCluster } from 'petrel/testing'
import t from 'tap'
import { never, startKit, watch } from '../support/test-kit.js'

t.test("a crashed client's grant passes on after exactly its TTL", async (t) => {
  const { cluster, client } = await startKit(t)
  const holder = await cluster.connect({ ttl: '30s' })
  const grant = await holder.lock('a').acquire()
  const waiting = watch(client.lock('a').acquire())
  await cluster.advance('5d')
  cluster.crash(holder)
  const release = watch(grant.release())
  await holder.close()
  await cluster.advance(29_999)
  t.same(waiting, {})
  await cluster.advance(1)
  t.ok(waiting.value.fence > grant.fence)
  t.same(release, {})
})

t.test('a client that crashes in the middle of a long advance loses its grant after its TTL', async (t) => {
  const { cluster, client } = await startKit(t)
  const holder = await cluster.connect({ ttl: '30s' })
  await holder.lock('a').acquire()
  await client.deployWorkflow({ workflow: 'w', tasks: { rest: { sleep: '1d' }, kill: { after: 'rest' } } })
  await client.work({ kill: () => cluster.crash(holder) })
  await client.startRun('w')
  const began = cluster.now()
  const grantedAt = client.lock('a').run(cluster.now)
  await cluster.advance('90d')
  t.equal((await grantedAt) - began, 86_400_000 + 30_000)
})

t.test('a name or options of the wrong kind are refused in plain words', async (t) => {
  const { cluster, client } = await startKit(t)
  await t.rejects(client.lock(['a', 'b']).acquire(), { message: 'lock: expected a name as text, not a list' })
  await t.rejects(client.lock(42).acquire(), { message: 'lock: expected a name as text, not a number' })
  await t.rejects(client.lock('').acquire(), { message: 'lock: a name cannot be empty' })
  await t.rejects(cluster.connect(['127.0.0.1:7401']), { message: /^connect: expected an object of options/ })
})

t.test("a crashed worker's task goes to another worker, or is recovered from its journal", async (t) => {
  for (const [journal, startsAt] of [
    [undefined, 10_000],
    ['worker-state', 0],
  ]) {
    const { cluster, client } = await startKit(t, { now: 0, handlerTimeout: '1h' })
    await client.deployWorkflow({ workflow: 'w', tasks: { copy: { retry: { attempts: 2, backoff: 0 } } } })
    const run = await client.startRun('w')
    const first = await cluster.connect()
    await new Promise((resolve) => {
      const copy = ({ saveProgress }) => saveProgress(7).then(resolve).then(never)
      void first.work({ copy }, { journal })
    })
    if (journal) await t.rejects(client.work({ copy: never }, { journal }), { message: /is in use/ })
    cluster.crash(first)
    const second = await cluster.connect()
    await second.work({ copy: ({ attempt, progress }) => [attempt, progress, cluster.now()] }, { journal })
    await cluster.advance('1m')
    t.same((await run.result()).output.copy, [2, 7, startsAt])
  }
  t.notOk(existsSync('worker-state'))
})

t.test("a revoked grant aborts its signal, and moves on within the holder's TTL", async (t) => {
  const { cluster, client } = await startKit(t)
  const { fence, signal } = await client.lock('a').acquire()
  const waiting = watch(client.lock('a').acquire())
  await cluster.advance('1d')
  await client.releaseGrant('lock/a', { fence, as: 'rollback' })
  await cluster.advance(9999)
  t.same([signal.reason?.code, waiting], ['REVOKED', {}])
  await cluster.advance(1)
  t.ok(waiting.value)
})

t.test('tokens are enforced, and a client whose token is revoked loses its lease', async (t) => {
  const { cluster, client } = await startKit(t)
  await t.rejects(cluster.connect({ token: 'unknown' }), { code: 'FORBIDDEN' })
  const { secret } = await client.admin.createToken('shop', { kind: 'client', prefixes: ['shop-'] })
  const limited = await cluster.connect({ token: secret })
  await t.rejects(limited.lock('other').acquire(), { code: 'FORBIDDEN' })
  const { signal } = await limited.lock('shop-1').acquire()
  await client.admin.revokeToken('shop')
  const next = client.lock('shop-1').run(() => signal.aborted)
  await cluster.advance('10s')
  t.equal(await next, true)
})

t.test('a large load and a large read need no time to pass', async (t) => {
  const { client } = await startKit(t)
  await client.createGroup({ group: 'g', topics: ['t'] })
  const body = 'x'.repeat(500_000)
  await Promise.all(Array.from({ length: 12 }, () => client.publish('t', body)))
  const lengths = []
  await new Promise((resolve) =>
    client.joinGroup('g', { handle: ({ message }) => void (lengths.push(message.body.length) === 12 && resolve()) }),
  )
  t.same(lengths, Array(12).fill(body.length))
})

t.test("a re-entrant lock does not leak into another call chain's handler", async (t) => {
  const { cluster, client } = await startKit(t, { handlerTimeout: 0 })
  const lock = client.lock('a', { reentrant: true })
  await client.deployWorkflow({ workflow: 'w', tasks: { task: {} } })
  await client.work({ task: () => lock.run(({ fence }) => fence) })
  const [outer, run] = await lock.run(async ({ fence }) => {
    await cluster.advance(0)
    const run = await client.startRun('w')
    await cluster.advance(0)
    t.equal(await lock.run((inner) => inner.fence), fence)
    return [fence, run]
  })
  t.ok((await run.result()).output.task > outer)
})

t.test('protocols and workflows are checked', async (t) => {
  const { client } = await startKit(t)
  const leaking = {
    protocol: 'p',
    places: { slots: 1 },
    actions: { use: { hold: 'slots' } },
    invariants: ['tokens.slots == 1'],
  }
  await t.rejects(client.createSession('s', leaking), { code: 'INVALID', message: /fails its check/ })
  await t.rejects(client.deployWorkflow({ workflow: 'w', tasks: { a: { after: 'typo' } } }), {
    code: 'INVALID',
    message: /typo/,
  })
})

t.test('two clusters share neither state nor time', async (t) => {
  const [one, other] = await Promise.all([startKit(t, { now: 0 }), startKit(t, { now: 0 })])
  await one.client.lock('a').acquire()
  t.ok(await other.client.lock('a').tryAcquire())
  await one.cluster.advance('1d')
  t.equal(other.cluster.now(), 0)
  t.throws(() => one.cluster.crash(other.client), { code: 'INVALID' })
  await one.cluster.close()
  t.ok(await other.client.lock('b').tryAcquire())
})

t.test('close ends clients and calls, even beside a handler that never ends', async (t) => {
  const { cluster, client } = await startKit(t, { handlerTimeout: 20 })
  await client.deployWorkflow({ workflow: 'w', tasks: { hang: {} } })
  const worker = await client.work({ hang: never })
  const result = watch((await client.startRun('w')).result())
  const { signal } = await client.lock('a').acquire()
  const [advance, late] = [watch(cluster.advance('1d')), cluster.connect()]
  await cluster.close()
  t.same(
    [signal.reason, worker.signal.reason, result.error, advance.error].map((error) => error?.code),
    ['CLOSED', 'CLOSED', 'CLOSED', 'CLOSED'],
  )
  for (const call of [(await late).lock('b').acquire(), cluster.connect(), cluster.advance(1)])
    await t.rejects(call, { code: 'CLOSED' })
})

t.test('bad input is named', async (t) => {
  const { cluster } = await startKit(t)
  for (const duration of ['3 weeks', -1, undefined, NaN, Infinity])
    await t.rejects(cluster.advance(duration), { code: 'INVALID', message: /^advance: .* is not a duration/ })
  await t.rejects(cluster.connect({ endpoints: 'a:1' }), { message: /unknown option "endpoints"/ })
  await t.rejects(cluster.connect({ ttl: 5 }), { message: /^ttl/ })
  await t.rejects(createTestCluster({ nodes: 3 }), { message: /unknown option "nodes"/ })
  await t.rejects(createTestCluster({ handlerTimeout: 'long' }), { message: /^handlerTimeout/ })
  for (const now of ['soon', -1, {}, new Date(NaN)]) await t.rejects(createTestCluster({ now }), { message: /^now: / })
  t.throws(() => cluster.crash(), { message: /^crash: expected a client/ })
})
