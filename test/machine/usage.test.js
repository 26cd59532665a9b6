// The ranking of the sessions in use, which `petrel top` shows.
import t from 'tap'
import { allOf } from '#src/machine/core/listing.js'
import { Machine } from '#src/machine/machine.js'
import { SharedUsageReads } from '#src/service/reading/shared-usage-reads.js'
import { UsageRead } from '#src/service/reading/usage-read.js'
import { lock, MachineDriver, rate, semaphore } from '../support/machine-driver.js'

const MINUTE = 60_000
const DAY = { ttl: 86_400_000 }
const iso = (ms) => new Date(ms).toISOString()
const ask = (driver, target, name, options) => driver.client({ ...DAY, name }).request([target], options)

function read({ machine }, query = {}, scope = { kind: 'admin' }) {
  const usage = new UsageRead(scope, query)
  let pages = 0
  for (; !usage.isComplete; pages++) usage.readNextPage(machine, { now: () => 0 })
  const rows = usage.answer()
  return { rows, names: rows.map(({ name }) => name), pages }
}

t.test('a lock that has not moved comes before a busy semaphore whose queue is older', async (t) => {
  const driver = new MachineDriver()
  ask(driver, lock('quiet'), 'old:1')
  const permits = Array.from({ length: 70 }, () => ask(driver, semaphore('busy', 2), 'worker:1'))
  driver.elapse(MINUTE)
  const holder = ask(driver, lock('stuck'), 'web-3:4711', { label: 'report' })
  ask(driver, lock('stuck'), 'web-4:1')
  for (const permit of permits.slice(0, 60)) {
    driver.elapse(MINUTE)
    permit.finish()
  }
  const { rows, names } = read(driver)
  t.same(names, ['lock/stuck', 'semaphore/busy', 'lock/quiet'])
  t.strictSame(rows[0], {
    ...{ name: 'lock/stuck', protocol: 'lock', inUse: 1, capacity: 1, holders: 1, waiters: 1 },
    ...{ waitingSince: iso(MINUTE), stalledSince: iso(MINUTE) },
    holder: {
      ...{ client: 'web-3:4711', since: iso(MINUTE), label: 'report', participant: null },
      ...{ lease: holder.client.lease, fence: holder.fence, parked: false, revoked: false },
    },
  })
  t.has(rows[1], { inUse: 2, capacity: 2, waiters: 8, waitingSince: iso(0), stalledSince: iso(61 * MINUTE) })
  t.same(read(driver, { order: 'hold', limit: 2 }).names, ['lock/quiet', 'lock/stuck'])
})

t.test('a stall outlasts waiters that give up, and ends with the next grant', async (t) => {
  const driver = new MachineDriver()
  const holder = ask(driver, lock('a'))
  ask(driver, lock('a')).cancel()
  driver.elapse(MINUTE)
  ask(driver, lock('a'))
  t.has(read(driver).rows[0], { stalledSince: iso(0), waitingSince: iso(MINUTE) })
  holder.finish()
  driver.elapse(MINUTE)
  t.equal(read(driver).rows[0].stalledSince, null)
  ask(driver, lock('a'))
  t.equal(read(driver).rows[0].stalledSince, iso(2 * MINUTE))
})

t.test("an election's candidates are not stuck, and a rate is in use while its tokens are spent", async (t) => {
  const driver = new MachineDriver()
  for (const name of ['a', 'b']) ask(driver, { recipe: 'election', name: 'e', action: 'lead' }, name)
  ask(driver, rate('r', 10, 10 * MINUTE, 3)).finish()
  driver.elapse(MINUTE)
  for (const name of ['a', 'b']) ask(driver, lock('l'), name)
  const { rows, names } = read(driver)
  t.same(names, ['lock/l', 'election/e', 'rate/r'])
  t.has(rows[1], { waiters: 1, stalledSince: null })
  t.has(rows[2], { inUse: 3, capacity: 10, holder: null })
})

t.test('a search finds names, labels and clients, pauses within a long queue, and keeps to the scope', async (t) => {
  const driver = new MachineDriver()
  const crowd = driver.client({ name: 'crowd' })
  for (let count = 0; count < 9000; count++) crowd.request([semaphore('shop/pool', 4500)])
  ask(driver, semaphore('shop/pool', 4500), 'Last-Host:7')
  ask(driver, lock('bank/Ledger'), 'last-host:8', { label: 'Nightly' })
  t.has(read(driver, { search: ' LAST-host ' }), { names: ['semaphore/shop/pool', 'lock/bank/Ledger'], pages: 3 })
  for (const search of ['ledger', 'nightly']) t.same(read(driver, { search }).names, ['lock/bank/Ledger'])
  t.same(read(driver, { search: 'nobody' }).names, [])
  const scope = { kind: 'client', prefixes: ['shop/'] }
  t.same(read(driver, {}, scope).names, ['semaphore/shop/pool'])
  t.same(read(driver, { search: 'nightly' }, scope).names, [])
})

t.test('the best rows are kept across pages, wherever their names sort', async (t) => {
  const driver = new MachineDriver()
  const client = driver.client()
  const names = Array.from({ length: 5000 }, (_, at) => `lock/${(at * 7919) % 5000}`)
  for (const name of names) client.request([lock(name.slice('lock/'.length))])
  const result = read(driver, { limit: 50 })
  t.same(result.names, names.slice(0, 50))
  t.ok(result.pages > 1)
})

t.test('cluster version 1 has no dates, and ranks by the order of arrival', async (t) => {
  const driver = new MachineDriver()
  driver.machine = new Machine()
  for (const name of ['c', 'b', 'a', 'b', 'a']) ask(driver, lock(name), 'named')
  const { rows, names } = read(driver)
  t.same(names, ['lock/b', 'lock/a', 'lock/c'])
  t.has(rows[0], { waitingSince: null, stalledSince: null, holder: { client: null, since: null } })
})

t.test("a session's view counts each fair key's holders and waiters", async (t) => {
  const driver = new MachineDriver()
  const askAs = (key, count) => ask(driver, semaphore('s', 3, count), key, { fair: { key, weight: 1 } })
  const [first] = [askAs('b', 2), askAs('a', 1), askAs('a', 2)]
  const fairKeys = () => driver.machine.views.describe('semaphore/s').fairKeys
  t.strictSame(fairKeys(), [
    { key: 'a', holders: 1, inUse: 1, waiters: 1 },
    { key: 'b', holders: 1, inUse: 2, waiters: 0 },
  ])
  first.finish()
  t.strictSame(fairKeys(), [{ key: 'a', holders: 2, inUse: 3, waiters: 0 }])
})

t.test("a waiter's explanation names no holder in a session that the token does not cover", async (t) => {
  const driver = new MachineDriver()
  ask(driver, lock('secret'), 'hidden-host:1')
  driver.request([lock('open'), lock('secret')])
  const reasonFor = (isVisible) =>
    allOf(driver.machine.views.listSession('lock/open', isVisible, 'waiters'))[0].value.blockedBy
  t.match(
    reasonFor(() => true),
    'hidden-host:1',
  )
  t.equal(
    reasonFor((name) => name === 'lock/open'),
    'it waits in another session, which the token does not cover',
  )
})

t.test(
  'equal queries that wait together share a pass, and no query gets a pass from before it was asked',
  async (t) => {
    const driver = new MachineDriver()
    const reads = new SharedUsageReads()
    const prepare = (scope = { kind: 'admin' }, query = {}) => reads.prepare(scope, query)
    const finish = (read) => {
      while (!read.isComplete) read.readNextPage(driver.machine, { now: () => 0 })
      return read.answer().map(({ name }) => name)
    }
    ask(driver, lock('a'), 'web:1')
    const [first, second] = [prepare(), prepare()]
    const [scoped, searching] = [prepare({ kind: 'read', prefixes: ['b'] }), prepare(undefined, { search: 'b:2' })]
    const pass = first()
    const late = prepare()
    t.same(finish(pass), ['lock/a'])
    ask(driver, lock('b'), 'web:2')
    t.same(finish(second()), ['lock/a'])
    t.same([finish(scoped()), finish(searching())], [['lock/b'], ['lock/b']])
    t.same(finish(late()), ['lock/a', 'lock/b'])
  },
)
