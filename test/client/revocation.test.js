import t from 'tap'
import { twoClients } from '../support/clients.js'
import { watch } from '../support/sim.js'

const GPU = {
  protocol: 'gpu',
  places: { gpu: 1, done: 0 },
  actions: {
    batch: { hold: 'gpu', give: 'done' },
    brief: { hold: 'gpu', maxHold: '2s' },
    urgent: { hold: 'gpu', priority: 1, preempts: 'batch' },
    risky: { hold: 'gpu', onAbort: 'park' },
  },
}

t.test('a preempted holder is told, and keeps the tokens until its work has stopped', async (t) => {
  const { cluster, one, two, call } = await twoClients(GPU)
  const grant = await call(one.action('s', 'batch').acquire())
  const urgent = watch(two.action('s', 'urgent').acquire({ label: 'alarm' }))
  await cluster.run(3000)
  t.match(grant.signal.reason, { code: 'REVOKED', message: /"alarm" \(client .*\) preempted it/ })
  t.equal(urgent.state, 'pending')
  t.equal(await grant.release(), false)
  await cluster.run(10)
  t.equal(urgent.state, 'resolved')
  t.equal((await call(one.getSession('s'))).marking.done, 0)
})

t.test('a holder that misses the recall hears of it with its next renewal, before the tokens move', async (t) => {
  const { cluster, host, one, two, call } = await twoClients(GPU)
  const { signal } = await call(one.action('s', 'batch').acquire())
  const other = await call(one.lock('kept').acquire())
  host.drops = ({ text }) => text.includes('"recalled"')
  const urgent = watch(two.action('s', 'urgent').acquire())
  await cluster.until(() => signal.aborted)
  t.equal(urgent.state, 'pending')
  await cluster.await(urgent.settled)
  t.same([urgent.state, other.signal.aborted], ['resolved', false])
})

t.test('a grant that is revoked before its client hears of it is never handed over', async (t) => {
  const { cluster, host, one, call } = await twoClients(GPU)
  await call(one.lock('warm').fire())
  host.drops = ({ text }) => text.includes('"replies"') || text.includes('"recalled"')
  const asked = watch(one.action('s', 'brief').acquire())
  await cluster.run(6000)
  host.drops = () => false
  await cluster.run(5000)
  t.same([asked.code, (await call(one.getSession('s'))).holders], ['REVOKED', []])
})

t.test("run rejects once maxHold has revoked it, and an operator's pick decides how a grant ends", async (t) => {
  const { one, two, call } = await twoClients(GPU)
  const untilAborted = ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve))
  await t.rejects(call(one.action('s', 'brief').run(untilAborted)), { code: 'REVOKED', message: /maxHold/ })
  const work = (grant) =>
    Promise.all([untilAborted(grant), two.releaseGrant('s', { fence: grant.fence, as: 'finish' })])
  await t.rejects(call(one.action('s', 'batch').run(work)), { code: 'REVOKED' })
  await call(two.action('s', 'brief').fire())
  t.same((await call(one.getSession('s'))).marking, { gpu: 1, done: 1 })
})

t.test('a parked grant is adopted once, under a higher fence', async (t) => {
  const { one, two, call } = await twoClients(GPU)
  const first = await call(one.all([one.action('s', 'risky'), one.lock('a')]).acquire())
  await call(first.abort())
  t.ok(await call(two.lock('a').tryAcquire()), 'only the part that parks stays')
  const second = await call(two.adopt(first.fence))
  t.ok(second.fence > first.fence)
  await t.rejects(call(one.adopt(first.fence)), { code: 'NOT_FOUND' })
  await call(second.release())
  t.same((await call(one.getSession('s'))).holders, [])
})

t.test('an owned hold outlives its client, and goes to the next request of its owner alone', async (t) => {
  const { cluster, host, one, two, call } = await twoClients()
  const first = await call(one.lock('a').acquire({ owner: 'node-1' }))
  host.crash()
  await cluster.run(30_000)
  await t.rejects(call(two.lock('a').acquire({ owner: 'node-2', timeout: 100 })), {
    code: 'TIMEOUT',
    message: /node-1/,
  })
  const second = await call(two.lock('a').acquire({ owner: 'node-1' }))
  const third = await call(two.lock('a').acquire({ owner: 'node-1' }))
  t.same([second.fence, third.fence, second.signal.reason.code], [first.fence, first.fence, 'REVOKED'])
  t.same([await call(second.release()), await call(two.lock('a').tryAcquire())], [false, undefined])
  t.equal(await call(third.release()), true)
  t.same(await call(two.listSessions()), [])
})

t.test('closing a session tells everyone in it, and it goes when its holder has stopped', async (t) => {
  const { cluster, one, two, call } = await twoClients(GPU)
  const me = await call(one.enroll('s', { name: 'a' }))
  const lost = []
  me.on('lost', ({ code }) => lost.push(code))
  const grant = await call(me.action('risky').acquire())
  const waiter = watch(two.action('s', 'batch').acquire())
  await call(two.closeSession('s'))
  await cluster.run(1000)
  t.same([lost, grant.signal.reason.code, waiter.code], [['REVOKED'], 'REVOKED', 'REVOKED'])
  t.match(await call(two.getSession('s')), { closing: true, holders: [{ revoked: true }] })
  await t.rejects(call(two.createSession('s', GPU)), /is closing/)
  await grant.abort()
  await cluster.run(10)
  t.same(await call(two.listSessions()), [])
  await call(two.createSession('s', GPU))
  await t.rejects(call(me.action('batch').fire()), { code: 'REVOKED' })
})

t.test('requests that could never be served are refused by name', async (t) => {
  const { one, two, call } = await twoClients(GPU)
  await call(two.semaphore('x', { permits: 4 }).acquire({ owner: 'n' }))
  for (const [request, message] of [
    [() => one.semaphore('x', { permits: 4 }).acquire({ owner: 'n', count: 2 }), /holds this with another count/],
    [() => one.all([]).acquire(), /one or more/],
    [() => one.all([two.lock('a')]).acquire(), /of this client/],
    [() => one.all([one.lock('a'), one.lock('a')]).acquire(), /"lock\/a" twice/],
    [() => one.lock('a').acquire({ count: 2 }), /only a semaphore/],
    [() => one.semaphore('x').acquire(), /needs permits, and no quota gives it/],
    [() => one.semaphore('x', 2).acquire(), /expected an object of options/],
    [() => one.semaphore('x', { permits: 0.5 }).acquire(), /permits: expected a whole number/],
    [() => one.semaphore('x', { permits: 3 }).acquire(), /in use with permits 4, and this client says 3/],
    [() => one.semaphore('x', { permits: 4 }).acquire({ count: 5 }), /can never grant 5/],
  ]) {
    await t.rejects(call(request()), { code: 'INVALID', message })
  }
  t.same(
    (await call(one.listSessions())).map(({ name }) => name),
    ['s', 'semaphore/x'],
  )
})

t.test('handles that are dropped after a take-over or a revocation are not recalled for ever', async (t) => {
  const { cluster, host, one, call } = await twoClients(GPU)
  for (let count = 0; count < 3; count++) await call(one.lock('a').acquire({ owner: 'node-1' }))
  await call(one.action('s', 'brief').acquire())
  await cluster.run(15_000)
  const renewals = []
  host.drops = ({ text }) => void (text.includes('"renewed"') && renewals.push(text))
  await cluster.run(3000)
  t.same([renewals.length > 0, renewals.filter((text) => text.includes('recalls'))], [true, []])
})

for (const [how, end] of [
  ['hears of it', (unblock) => unblock()],
  ['loses its lease', () => undefined],
]) {
  t.test(`an owned hold that was taken over moves on only when its first holder ${how}`, async (t) => {
    const { cluster, host, one, two, call } = await twoClients(undefined, { restores: 1 })
    const { signal } = await call(one.lock('a').acquire({ owner: 'node-1' }))
    const unblock = host.block(() => true)
    t.equal(await call((await call(two.lock('a').acquire({ owner: 'node-1' }))).release()), true)
    const stranger = watch(
      two
        .lock('a')
        .acquire()
        .then(() => signal.aborted),
    )
    await cluster.run(2000)
    t.equal(stranger.state, 'pending')
    end(unblock)
    t.equal((await call(stranger.settled)).value, true)
  })
}

t.test("a take-over that has happened is handed over, and a try leaves its owner's wait alone", async (t) => {
  const { cluster, one, two, call } = await twoClients(GPU)
  const parked = await call(one.action('s', 'risky').acquire())
  await call(parked.abort())
  await call(one.lock('a').acquire({ owner: 'n' }))
  await call(two.lock('warm').fire())
  for (const [holdable, options] of [
    [two.lock('a'), { owner: 'n' }],
    [two.action('s', 'risky'), { adopt: parked.fence }],
  ]) {
    const controller = new AbortController()
    const asked = holdable.acquire({ ...options, signal: controller.signal })
    await cluster.run(0.1)
    controller.abort()
    await t.resolves(call(asked))
  }
  const waiter = watch(one.lock('a').acquire({ owner: 'other' }))
  await cluster.run(10)
  t.equal(await call(two.lock('a').tryAcquire({ owner: 'other' })), undefined)
  await cluster.run(10)
  t.equal(waiter.state, 'pending')
})

t.test('the longest name can be freed, an oversized call holds up no other, and a campaign times out', async (t) => {
  const { cluster, one, two, call } = await twoClients(GPU)
  const name = 'x'.repeat(1024)
  const { fence } = await call(one.lock(name).acquire({ owner: 'n' }))
  await call(one.close())
  await call(two.releaseGrant(`lock/${name}`, { fence, as: 'rollback' }))
  const params = Object.fromEntries(Array.from({ length: 1000 }, (_, at) => [`${at}`.padEnd(1000), name]))
  await t.rejects(call(two.setParams('s', params)), { code: 'LIMIT' })
  t.ok(await call(two.lock(name).tryAcquire()))
  for (const node of cluster.nodes) node.crash()
  await t.rejects(
    cluster.await(
      two.election('e').lead(() => 1, { timeout: '1s' }),
      4000,
    ),
    { message: /no node can be reached/ },
  )
})

t.test('a request that stands in its own way is told so', async (t) => {
  const { one, call } = await twoClients(GPU)
  const both = one.all([one.action('s', 'batch'), one.action('s', 'brief')])
  await t.rejects(call(both.acquire({ timeout: 10 })), /once the request's earlier actions have started, place "gpu"/)
})
