import t from 'tap'
import { lock, MachineDriver, semaphore } from '../support/machine-driver.js'

const CLASSES = `
protocol: p
places: { slots: 20, cap: 4 }
actions:
  free: { hold: [slots, cap] }
  paid: { hold: slots }
  audit: { hold: cap }
  bulk: { hold: { slots: 10, cap: 1 } }
`

const askMany = (driver, action, count) => Array.from({ length: count }, () => driver.ask(action, action))
const statusesOf = (requests) => requests.map(({ status }) => status)
const reasonFor = (driver, action) => driver.client().ask(action, { mode: 'try' }).reason

t.test('a class that is at its cap leaves the other 16 of 20 slots in use', async (t) => {
  const driver = new MachineDriver(CLASSES)
  const free = askMany(driver, 'free', 50)
  const paid = askMany(driver, 'paid', 50)
  const inUse = () => ['free', 'paid'].map((label) => driver.holders.filter((one) => one === label).length)
  t.same(inUse(), [4, 16])
  const seen = new Set()
  for (let round = 0; round < 30; round++) {
    for (const running of [paid[round], free[round]]) {
      running.finish()
      seen.add(inUse().join())
    }
  }
  t.same([...seen], ['4,16'])
})

t.test('a waiter reserves the place that it lacks, and the reason names that place', async (t) => {
  const driver = new MachineDriver(CLASSES)
  const paid = askMany(driver, 'paid', 15)
  const bulk = driver.ask('bulk', 'bulk')
  t.equal(
    reasonFor(driver, 'paid'),
    '"bulk" (client "127.0.0.1", waiting since 1970-01-01T00:00:00.000Z) is ahead in the queue, for "bulk", and reserves what it lacks: "slots"',
  )
  t.same(statusesOf([driver.ask('paid'), driver.ask('audit')]), ['queued', 'granted'])
  for (const running of paid.slice(0, 5)) running.finish()
  t.ok(bulk.granted())
})

t.test('a waiter that finds its places free only in turn reserves them all', async (t) => {
  const driver = new MachineDriver(CLASSES)
  const audits = askMany(driver, 'audit', 4)
  const bulk = driver.ask('bulk', 'bulk')
  const paid = askMany(driver, 'paid', 11)
  for (const audit of audits) audit.finish()
  t.equal(driver.ask('audit').status, 'granted')
  t.match(reasonFor(driver, 'audit'), 'reserves all that it needs')
  paid[0].finish()
  t.ok(bulk.granted())
})

t.test('a tenant that waits for its own lock idles none of several shared semaphores', async (t) => {
  const driver = new MachineDriver()
  const job = (tenant) => driver.request([lock(tenant), semaphore('jobs', 9), semaphore('calls', 9)], tenant)
  t.same(statusesOf(['a', 'a', 'b', 'c', 'd'].map(job)), ['granted', 'queued', 'granted', 'granted', 'granted'])
})

t.test('a crowd that waits for other sessions does not hide a waiter that is passed in turn', async (t) => {
  const driver = new MachineDriver()
  const slot = semaphore('slots', 1)
  for (let tenant = 0; tenant < 40; tenant++) {
    driver.request([lock(`tenant ${tenant}`)])
    driver.request([lock(`tenant ${tenant}`), slot])
    driver.request([slot], 'passer', { fire: true })
  }
  const first = driver.request([slot])
  const both = driver.request([slot, lock('x')])
  const x = driver.request([lock('x')])
  first.finish()
  const second = driver.request([slot])
  x.finish()
  t.same(statusesOf([x, second, driver.request([lock('x')])]), ['granted', 'granted', 'queued'])
  second.finish()
  t.ok(both.granted())
})
