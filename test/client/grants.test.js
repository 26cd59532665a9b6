import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { connectOn } from '#src/client/connect.js'
import { connectToCounter, lockOn, totalOn, watch } from '../support/sim.js'

const JOB = 'protocol: job\nplaces: { todo: 1, done: 0 }\nactions: { work: { take: todo, give: done } }'

async function start(options) {
  const cluster = new SimCluster()
  await cluster.elected()
  const host = cluster.newHost()
  return { cluster, host, client: await cluster.connect(options, host), call: (promise) => cluster.await(promise) }
}

t.test('two tasks on one client exclude each other, and tryAcquire does not wait', async (t) => {
  const { cluster, client, call } = await start()
  const first = await call(client.lock('a').acquire())
  t.equal(await call(client.lock('a').tryAcquire()), undefined)
  const second = watch(client.lock('a').acquire())
  await cluster.run(1000)
  t.equal(second.state, 'pending')
  await call(first[Symbol.asyncDispose]())
  await call(second.settled)
  t.equal(await call(first.release()), true, 'a second release does nothing')
  t.match(await call(client.getSession('lock/a')), { holders: [{ fence: second.value.fence }] })
})

t.test('run finishes when its function returns, and aborts when it throws', async (t) => {
  const { client, call } = await start()
  await call(client.createSession('job', JOB))
  const marking = async () => (await call(client.getSession('job'))).marking
  const work = client.action('job', 'work')
  await t.rejects(call(work.run(() => Promise.reject(new Error('mine')))), /mine/)
  t.same(await marking(), { todo: 1, done: 0 })
  t.equal(await call(work.run(({ fence }) => fence)), 2)
  t.same(await marking(), { todo: 0, done: 1 })
})

t.test('run rejects if the grant was lost while it ran', async (t) => {
  const { client, host, call } = await start({ ttl: '1s' })
  const running = client.lock('a').run(({ signal }) => {
    host.drops = () => true
    return new Promise((resolve) => signal.addEventListener('abort', resolve))
  })
  await t.rejects(call(running), { code: 'LEASE_LOST' })
})

t.test('a timeout says what blocked it, and a signal withdraws a wait', async (t) => {
  const { cluster, client, call } = await start()
  await call(client.lock('a').acquire({ label: 'nightly', timeout: 0 }))
  const message = /not granted within 500 ms: "lock\/a" is held by "nightly" \(client "10.0.0.1", fence 1, since \S+Z\)/
  await t.rejects(call(client.lock('a').acquire({ timeout: '500ms' })), { code: 'TIMEOUT', message })
  const controller = new AbortController()
  const waiting = client.lock('a').acquire({ signal: controller.signal })
  await cluster.until(() => lockOn(cluster.leader, 'a').waiters === 1)
  controller.abort(new Error('enough'))
  await t.rejects(call(waiting), /enough/)
  t.match(lockOn(cluster.leader, 'a'), { holders: 1, waiters: 0 })
})

t.test('however a timeout races its grant, the caller is told what happened', async (t) => {
  const outcomes = new Set()
  for (let releaseAt = 95; releaseAt < 105; releaseAt += 0.5) {
    const { cluster, client, call } = await start()
    const gate = {
      places: { gate: 1, total: 0 },
      actions: { add: { hold: 'gate', give: 'total' }, shut: { hold: 'gate' } },
    }
    await call(client.createSession('counter', { protocol: 'counter', ...gate }))
    const shut = await call(client.action('counter', 'shut').acquire())
    const fired = watch(client.action('counter', 'add').fire({ timeout: 100 }))
    const held = watch(client.action('counter', 'shut').acquire({ timeout: 100 }))
    await cluster.run(releaseAt)
    await call(Promise.all([shut.release(), fired.settled, held.settled]))
    const { marking, holders } = await call(client.getSession('counter'))
    t.same([marking.total, holders.length], [Number(!fired.code), Number(!held.code)])
    outcomes.add(`${fired.code ?? 'fired'} ${held.code ?? 'held'}`)
  }
  t.same([...outcomes], ['fired held', 'fired TIMEOUT', 'TIMEOUT TIMEOUT'])
})

t.test('closing gives everything back at once, after a release that is on its way', async (t) => {
  const { cluster, client, call } = await start()
  await call(client.createSession('job', JOB))
  const held = await call(client.lock('a').acquire())
  const waiting = watch(client.lock('a').acquire())
  watch((await call(client.action('job', 'work').acquire())).release())
  await call(client.close())
  t.equal(held.signal.reason.code, 'CLOSED')
  t.equal(waiting.code, 'CLOSED')
  t.equal(lockOn(cluster.leader, 'a'), undefined)
  t.same(cluster.leader.replica.machine.views.describe('job').marking, { todo: 0, done: 1 })
  await t.rejects(client.listSessions(), { code: 'CLOSED' })
})

t.test('leaving aborts the signals first, and a refused leave keeps the grants', async (t) => {
  const { client, call } = await start()
  const roles = { member: { leave: "name != 'stuck'" } }
  await call(client.createSession('s', { protocol: 'p', roles, places: { a: 2 }, actions: { use: { hold: 'a' } } }))
  const [free, stuck] = await call(
    Promise.all(['free', 'stuck'].map((name) => client.enroll('s', { name, role: 'member' }))),
  )
  const [lost, kept] = await call(Promise.all([free, stuck].map((who) => who.action('use').acquire())))
  await t.rejects(call(stuck.leave()), { code: 'FORBIDDEN' })
  await call(free.leave())
  t.same(
    [lost, free, kept, stuck].map(({ signal }) => signal.aborted),
    [true, true, false, false],
  )
  await t.rejects(call(free.action('use').fire()), { code: 'CLOSED' })
  t.match(await call(client.getSession('s')), { marking: { a: 1 }, holders: [{ participant: 'stuck' }] })
})

t.test('a session is created once, from text or an object alike', async (t) => {
  const { cluster, call } = await start()
  const { client, add } = await connectToCounter(cluster)
  await call(add.fire())
  await call(
    client.createSession('counter', 'actions: { add: { give: total } }\nplaces: { total: 0 }\nprotocol: counter'),
  )
  await t.rejects(call(client.createSession('counter', JOB)), { code: 'INVALID', message: /another protocol/ })
  t.equal(totalOn(cluster.leader), 1)
})

t.test('bad arguments are refused by name, and change nothing', async (t) => {
  const { host, client, call } = await start()
  const refusals = [
    [() => connectOn(host, { ttl: 999 }), 'INVALID', /^ttl: /],
    [() => connectOn(host, { endpoints: ['nowhere'] }), 'INVALID', /host:port/],
    [() => connectOn(host, { endpoints: ['n9:1'], retryFor: 300 }), 'UNAVAILABLE', /n9:1 \(nothing is listening\)/],
    [() => client.lock('').acquire(), 'INVALID', /cannot be empty/],
    [() => client.lock('a'.repeat(1025)).acquire(), 'LIMIT', /at most 1024/],
    [() => client.lock('a').acquire({ timout: 5 }), 'INVALID', /unknown option "timout"/],
    [() => client.lock('a').acquire({ timeout: 'soon' }), 'INVALID', /not a duration/],
    [() => client.lock('a').run(), 'INVALID', /takes a function/],
    [() => client.getSession('none'), 'NOT_FOUND', /no session named "none"/],
    [() => client.action('none', 'x').fire(), 'NOT_FOUND', /no session named "none"/],
    [() => client.createSession('s', 'job.yaml'), 'INVALID', /read "job.yaml" first/],
    [() => client.createSession('lock/a', JOB), 'INVALID', /kept for recipes/],
    [() => client.createSession('s', JOB.replace('take: todo', 'take: tood')), 'INVALID', /:3: .*"todo"/],
    [() => client.createSession('s', `${JOB}\n#${'x'.repeat(300_000)}`), 'LIMIT', /larger than/],
  ]
  for (const [attempt, code, message] of refusals) await t.rejects(call(attempt()), { code, message })
  t.same(await call(client.listSessions()), [])
})

t.test('an election can be held like a lock, which keeps a campaign waiting', async (t) => {
  const { cluster, client, call } = await start()
  const term = await call(client.election('e').tryAcquire())
  const campaign = watch(client.election('e').lead(() => 'led'))
  await cluster.run(500)
  t.equal(campaign.state, 'pending')
  await call(term.release())
  await call(campaign.settled)
  t.equal(campaign.value, 'led')
})
