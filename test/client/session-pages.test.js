// Searching the list of sessions, and reading a session's lists a page at a time.
import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { watch } from '../support/sim.js'

const cluster = new SimCluster()
await cluster.elected()
const [ann, bob] = [await cluster.connect({ name: 'Ann:1' }), await cluster.connect({ name: 'bob:2' })]
const call = (promise) => cluster.await(promise)
const gpu = ann.semaphore('gpu', { permits: 3 })
const grants = []
for (const label of ['a', 'b', 'c']) grants.push(await call(gpu.acquire({ label })))

t.test('a page continues after the previous one, although that has changed', async (t) => {
  const first = await call(bob.getSessionPage('semaphore/gpu', 'holders', { limit: 2 }))
  t.match(first.items, { length: 2, 0: { label: 'a' }, 1: { label: 'b' } })
  await call(grants[0].release())
  const second = await call(bob.getSessionPage('semaphore/gpu', 'holders', { cursor: first.next }))
  t.match(second, { items: { length: 1, 0: { label: 'c' } }, next: null })
  await t.rejects(call(bob.getSessionPage('semaphore/gpu', 'head')), {
    code: 'INVALID',
    message: /one of participants/,
  })
  await t.rejects(call(bob.getSessionPage('semaphore/gpu', 'holders', { cursor: 'x' })), { code: 'INVALID' })
  await t.rejects(call(bob.getSessionPage('semaphore/none', 'holders')), { code: 'NOT_FOUND' })
})

t.test('a waiter lists the other sessions that its reason names', async (t) => {
  await call(ann.lock('x').acquire())
  watch(bob.all([bob.lock('x'), bob.lock('y')]).acquire({ label: 'Both Locks' }))
  await cluster.run(50)
  t.same((await call(ann.getSessionPage('lock/y', 'waiters'))).items[0].blockedIn, ['lock/x'])
  t.equal((await call(ann.getSession('lock/x'))).waiters[0].blockedIn, undefined)
})

t.test('a search ignores case and outer spaces, and finds names, labels and clients', async (t) => {
  await call(ann.createSession('Idle', { protocol: 'room', places: { seat: 1 }, actions: { sit: { hold: 'seat' } } }))
  const found = async (options) => (await call(bob.listSessions(options))).map(({ name }) => name)
  t.same(await found({ search: ' iDLE ' }), ['Idle'])
  t.same(await found({ search: 'both locks' }), ['lock/x', 'lock/y'])
  t.same(await found({ search: 'ann:' }), ['lock/x', 'semaphore/gpu'])
  t.same(await found({ search: 'ann:', after: 'lock/x' }), ['semaphore/gpu'])
  t.same(await found({ contains: 'idle' }), [])
})
