import t from 'tap'
import { lock, MachineDriver, rwLock, semaphore } from '../support/machine-driver.js'

t.test("a queue for one tenant's lock idles no shared slot", async (t) => {
  const driver = new MachineDriver()
  for (const tenant of ['a', 'a', 'b']) driver.request([lock(tenant), semaphore('slots', 2)], tenant)
  t.same(driver.holdersOf('semaphore/slots'), ['a', 'b'])
})

t.test('a request that finds two sessions free only in turn reserves in both', async (t) => {
  const driver = new MachineDriver()
  const a = driver.request([lock('a')])
  const both = driver.request([lock('a'), lock('b')])
  const b = driver.request([lock('b')])
  a.finish()
  const again = driver.request([lock('a')])
  b.finish()
  t.same([b.status, again.status, driver.request([lock('b')]).status], ['granted', 'granted', 'queued'])
  again.finish()
  t.ok(both.granted())
})

t.test('patience starts when a change in another session makes a waiter reserve', async (t) => {
  const driver = new MachineDriver(
    '{ protocol: p, places: { go: 0 }, actions: { work: { need: go }, open: { give: go } } }',
  )
  driver.request([rwLock('l', 'read')])
  driver.request([rwLock('l', 'write'), { session: 's', action: 'work' }])
  driver.request([rwLock('l', 'write')])
  const reader = driver.request([rwLock('l', 'read')])
  driver.elapse(4000)
  driver.ask('open')
  driver.elapse(6000)
  driver.elapse(3999)
  t.notOk(reader.granted())
  driver.elapse(1)
  t.ok(reader.granted())
})

t.test('a try says what blocked it, in the terms of its recipe or its net', async (t) => {
  const driver = new MachineDriver(`
protocol: p
places: { free: 1, alarm: 1 }
actions: { use: { hold: free }, calm: { unless: alarm }, alone: { when: running.use == 0 } }`)
  const use = { session: 's', action: 'use' }
  driver.request([use, lock('l'), semaphore('n', 3, 2), rwLock('rw', 'read')], 'ann\x1b')
  const ann = '"ann\\u001b" (client "127.0.0.1", fence 1, since 1970-01-01T00:00:00.000Z)'
  const reasonFor = (...targets) => driver.request(targets, 'try', { mode: 'try' }).reason
  t.equal(reasonFor(lock('l')), `"lock/l" is held by ${ann}`)
  t.equal(reasonFor(rwLock('rw', 'write')), `"rwLock/rw" is held by ${ann}`)
  t.equal(reasonFor(semaphore('n', 3, 2)), `"semaphore/n" has 1 of 3 permits free and this needs 2; held by ${ann}`)
  t.equal(reasonFor({ ...use, action: 'calm' }), 'place "alarm" has 1 token and must be empty')
  t.equal(reasonFor({ ...use, action: 'alone' }), `its guard is false: running.use == 0; it waits for ${ann}`)
  t.equal(
    reasonFor(use, lock('l')),
    `in "s", place "free" has 0 tokens and needs 1; held by ${ann}; and "lock/l" is held by ${ann}`,
  )
  driver.request([rwLock('rw', 'write')], 'bob')
  t.equal(
    reasonFor(lock('m'), rwLock('rw', 'read')),
    '"bob" (client "127.0.0.1", waiting since 1970-01-01T00:00:00.000Z) is ahead in the queue, for "write" in "rwLock/rw"',
  )
})

t.test('waits() lists each waiter once, in order, with the grants or the waiter in its way', async (t) => {
  const driver = new MachineDriver()
  driver.request([rwLock('rw', 'read'), lock('l')], 'holder')
  driver.request([rwLock('rw', 'write'), lock('l')], 'writer')
  driver.request([rwLock('rw', 'read')], 'reader')
  const waits = driver.machine.views.waits()
  t.same(
    waits.map(({ label, asks, blockers }) => [
      label,
      asks.length,
      blockers.map((one) => [one.label, one.session, one.fence]),
    ]),
    [
      [
        'writer',
        2,
        [
          ['holder', 'rwLock/rw', 1],
          ['holder', 'lock/l', 1],
        ],
      ],
      ['reader', 1, [['writer', 'rwLock/rw', null]]],
    ],
  )
  t.equal(waits[1].blockers[0].id, waits[0].id)
})
