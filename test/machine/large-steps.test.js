import assert from 'node:assert/strict'
import t from 'tap'
import { Machine } from '#src/machine/machine.js'
import { LARGE_STEPS } from '../support/large-steps.js'
import { barrier, definitionOf, lock, MachineDriver, rwLock } from '../support/machine-driver.js'
import { WaiterLoad, request, times } from '../support/waiter-load.js'

const WORK_PER_ENTRY = 8

function limitedCrowd() {
  const crowd = new WaiterLoad()
  crowd.do({ type: 'set-limits', limits: { workPerEntry: WORK_PER_ENTRY } })
  return crowd
}

/** Has every entry applied by a second machine too, which is restored from the stored records before each one. */
function compareWithRestored(crowd) {
  const records = new Map()
  crowd.around = (apply, commands) => {
    for (const [key, value] of crowd.machine.store.takeChanges().changes) {
      if (value === null) records.delete(key)
      else records.set(key, value)
    }
    const restored = new Machine(crowd.prng.shuffled(records))
    assert.equal(restored.nextDue, crowd.machine.nextDue)
    const notices = apply()
    assert.deepEqual(restored.apply(crowd.now, commands), notices)
    assert.equal(restored.store.hash(), crowd.machine.store.hash())
    return notices
  }
}

for (const [name, build] of Object.entries(LARGE_STEPS)) {
  t.test(`${name}: it takes many entries, and a replica can be restored between any two`, async (t) => {
    const crowd = new WaiterLoad()
    const { step, check } = build(crowd, 160)
    const { client } = crowd.do({ type: 'set-limits', limits: { workPerEntry: WORK_PER_ENTRY } })
    crowd.close(client)
    let entries = 0
    compareWithRestored(crowd)
    const compare = crowd.around
    crowd.around = (apply, commands) => (entries++, compare(apply, commands))
    step()
    crowd.drain()
    t.doesNotThrow(check)
    t.ok(entries >= 8, `${entries} entries`)
  })
}

t.test('a lease that is being cleaned up is granted nothing, and cannot be renewed', async (t) => {
  const crowd = limitedCrowd()
  const dying = crowd.client(1000)
  crowd.doAll(dying, 200, (at) => request([lock(`l${at}`)]))
  const holder = crowd.ask([lock('last')])
  crowd.ask([lock('last')], dying)
  const next = crowd.ask([lock('last')])
  crowd.elapse(1000)
  t.match(crowd.apply({ type: 'renew', client: 'c', lease: dying.lease, tag: 0, ack: 0 }), [{ type: 'ended' }])
  crowd.events = []
  crowd.end(holder)
  t.same(
    crowd.events.filter(({ type }) => type === 'granted').map(({ lease }) => lease),
    [next.client.lease],
  )
  t.ok(crowd.drain() > 10, 'the cleanup was still under way')
})

t.test('no waiter is granted as its own lease runs out, though the leases end over several entries', async (t) => {
  const crowd = limitedCrowd()
  times(100, () => crowd.ask([lock('l')], crowd.client(1000)))
  const survivor = crowd.ask([lock('l')])
  crowd.held = []
  crowd.elapse(1000)
  crowd.drain()
  t.same(crowd.held, [{ client: survivor.client, request: survivor.request }])
})

t.test('a session that is being closed grants none of its old waiters, and a recipe serves new ones', async (t) => {
  const crowd = limitedCrowd()
  const holder = crowd.ask([lock('l')])
  const old = crowd.client()
  crowd.doAll(old, 200, () => request([lock('l')]))
  crowd.held = []
  crowd.do({ type: 'close-session', session: 'lock/l' })
  const later = crowd.ask([lock('l')])
  crowd.end(holder)
  crowd.drain()
  t.equal(old.recalled.length, 200)
  t.same(crowd.held, [{ client: later.client, request: later.request }])
})

t.test('a request that nothing hinders is granted at once in the midst of a mass grant', async (t) => {
  const crowd = limitedCrowd()
  const writer = crowd.ask([rwLock('r', 'write')])
  crowd.doAll(crowd.client(), 400, () => request([rwLock('r', 'read')]))
  crowd.end(writer)
  t.equal(crowd.ask([rwLock('r', 'read'), lock('own')], undefined, { mode: 'try' }).status, 'granted')
  t.ok(crowd.machine.counts.waiters > 300)
})

t.test('a party that has passed a large barrier cannot give up, and later parties wait for the next', async (t) => {
  const crowd = limitedCrowd()
  crowd.doAll(crowd.client(), 199, () => request([barrier('b', 200)]))
  t.match(crowd.ask([barrier('b', 200)], undefined, { mode: 'try' }), { status: 'granted', done: true })
  t.equal(crowd.ask([barrier('b', 200)]).status, 'queued')
  crowd.drain()
  t.match(crowd.machine.counts, { waiters: 1, lastFence: 200 })
})

t.test('a batch of expensive operations delays its own client, and runs once and in order', async (t) => {
  const crowd = new WaiterLoad()
  const actions = Object.fromEntries(times(300, (at) => [`a${at}`, { hold: 'slots', when: `running.a${at} < 5` }]))
  crowd.create('s', { params: { slots: 1 }, places: { slots: 'slots' }, actions })
  const [heavy, light] = [crowd.client(), crowd.client()]
  const batchOf = ({ lease }, seq, operations) => ({ type: 'batch', client: 'c', lease, seq, ack: 0, operations })
  const sets = times(20, (at) => ({ type: 'set', session: 's', params: { slots: at } }))
  compareWithRestored(crowd)
  crowd.events = []
  crowd.apply(
    batchOf(heavy, 0, sets.slice(0, 10)),
    batchOf(heavy, 10, sets.slice(10)),
    batchOf(light, 0, [request([lock('l')])]),
  )
  crowd.apply(batchOf(heavy, 0, sets))
  crowd.apply()
  t.equal(light.lastReply?.status, 'granted', 'the light client has its answer after one turn of the heavy one')
  t.ok(heavy.ack < 10)
  crowd.drain()
  t.equal(heavy.ack, 20)
  t.same(crowd.machine.views.describe('s').marking, { slots: 19 })
})

t.test('a large barrier does not count the parties of a lease that has ended', async (t) => {
  const crowd = limitedCrowd()
  const dying = crowd.client()
  crowd.doAll(dying, 200, (at) => request([lock(`l${at}`)]))
  crowd.doAll(dying, 99, () => request([barrier('b', 100)]))
  crowd.close(dying)
  crowd.ask([barrier('b', 100)])
  crowd.drain()
  t.match(crowd.machine.counts, { waiters: 1, lastFence: 200 })
})

t.test('closing a large barrier that has opened still lets all its parties pass', async (t) => {
  const crowd = limitedCrowd()
  const client = crowd.client()
  crowd.doAll(client, 199, () => request([barrier('b', 200)]))
  crowd.ask([barrier('b', 200)])
  crowd.do({ type: 'close-session', session: 'barrier/b' })
  crowd.drain()
  t.same([client.recalled, crowd.machine.counts.lastFence], [[], 200])
})

t.test('the owned grants of a participant that has left all end, though its lease ends meanwhile', async (t) => {
  const crowd = limitedCrowd()
  crowd.create('s', { places: { slots: 200 }, actions: { use: { hold: 'slots' } } })
  const { client } = crowd.do({ type: 'enroll', session: 's', name: 'p' })
  const participant = { name: 'p', enroll: 0 }
  crowd.doAll(client, 200, (at) => request([{ session: 's', action: 'use', participant }], { owner: `o${at}` }))
  crowd.do({ type: 'leave', session: 's', ...participant }, client)
  crowd.close(client)
  crowd.drain()
  t.same(crowd.machine.views.describe('s').marking, { slots: 200 })
})

t.test('a waiter whose lease has ended preempts nobody', async (t) => {
  const crowd = limitedCrowd()
  const actions = { use: { hold: 'slots' }, urgent: { hold: 'slots', preempts: 'use' } }
  crowd.create('s', { places: { slots: 1 }, actions })
  const bystander = crowd.ask([{ session: 's', action: 'use' }])
  const dying = crowd.client()
  crowd.doAll(dying, 200, (at) => request([lock(`l${at}`)]))
  crowd.ask([lock('l0'), { session: 's', action: 'urgent' }], dying)
  crowd.close(dying)
  crowd.drain()
  t.same(bystander.client.recalled, [])
})

t.test('a small session is closed at once, however much else its entry has done', async (t) => {
  const crowd = new WaiterLoad()
  crowd.create('s', { places: { slots: 0 }, actions: { use: { hold: 'slots' } } })
  crowd.doAll(crowd.client(), 30, () => request([{ session: 's', action: 'use' }]))
  crowd.send(crowd.client(), [
    ...times(400, (at) => request([lock(`l${at}`)])),
    { type: 'close-session', session: 's' },
  ])
  t.match(crowd.machine.counts, { waiters: 0, sessions: 400 })
})

t.test('a step that cannot be spread has a limit', async (t) => {
  const protocol = (parties) => ({
    protocol: 'p',
    params: { parties },
    actions: { a: {} },
    together: [{ a: 'parties' }],
  })
  t.throws(() => definitionOf(protocol(10_001)), { code: 'LIMIT', message: /at most 10000 parties/ })
  t.match(new MachineDriver(protocol(2)).set({ parties: 10_001 }), { error: { code: 'LIMIT' } })

  const crowd = new WaiterLoad()
  crowd.create('s', { channels: { c: {} } })
  const client = crowd.client()
  crowd.doAll(client, 10_000, (at) => ({ type: 'enroll', session: 's', name: `p${at}` }))
  t.throws(() => crowd.do({ type: 'enroll', session: 's', name: 'one more' }), /at most 10000 participants/)
})
