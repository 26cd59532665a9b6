import assert from 'node:assert/strict'
import fc from 'fast-check'
import t from 'tap'
import { PAGE_LIMITS } from '#src/api/lists.js'
import { SortedList } from '#src/base/sorted-list.js'
import { Machine } from '#src/machine/machine.js'
import { Session } from '#src/machine/sessions/session.js'
import { listingOf } from '#src/service/reading/listings.js'
import { decodeCursor, encodeCursor, pageBounds, readPage } from '#src/service/reading/pages.js'
import { lock, MachineDriver, semaphore } from '../support/machine-driver.js'
import { forSeeds } from '../support/random-protocol.js'
import { Workload } from '../support/workload.js'

const ADMIN = { kind: 'admin' }
const STILL = { now: () => 0 }

function pageOf(machine, query, { cursor, limit, scope = ADMIN, ...options } = {}) {
  const listing = listingOf(machine, scope, { of: query, ...options })
  const page = readPage(listing, decodeCursor(query.type, cursor), pageBounds(STILL, limit))
  return { ...page, next: page.rest && encodeCursor(query.type, page.rest) }
}

function pagesOf(machine, query, options) {
  const pages = [pageOf(machine, query, options)]
  while (pages.at(-1).next) pages.push(pageOf(machine, query, { ...options, cursor: pages.at(-1).next }))
  return pages
}

/** One client's requests, many to an entry. */
function askMany(driver, count, requestOf) {
  const client = driver.client()
  for (let seq = 0; seq < count; seq += 1000) {
    const operations = Array.from({ length: Math.min(1000, count - seq) }, (_, at) => requestOf(seq + at))
    client.send({
      type: 'batch',
      seq,
      ack: seq,
      operations: operations.map((one) => ({ type: 'request', mode: 'wait', ...one })),
    })
  }
}

t.test('a sorted list agrees with a sorted array, across many chunks', async (t) => {
  const ranges = fc.array(fc.tuple(fc.boolean(), fc.nat(3000), fc.nat(1500), fc.integer({ min: 1, max: 7 })))
  const agrees = fc.property(ranges, fc.nat(4000), (changes, from) => {
    const [list, plain] = [new SortedList((a, b) => a - b), new Set()]
    for (const [adds, start, length, stride] of changes) {
      for (let item = start + length; item >= start; item -= stride) {
        if (!adds) list.delete(item)
        else if (!plain.has(item)) list.add(item)
        plain[adds ? 'add' : 'delete'](item)
      }
    }
    const sorted = [...plain].sort((a, b) => a - b)
    assert.deepEqual([[...list], list.size, list.first], [sorted, sorted.length, sorted[0]])
    assert.deepEqual(
      [...list.from((item) => item < from)],
      sorted.filter((item) => item >= from),
    )
  })
  t.doesNotThrow(() => fc.assert(agrees, { seed: 1, numRuns: 60 }))
})

t.test('pages read while the state changes repeat nothing, miss nothing that stays, and change nothing', async (t) => {
  const lists = [
    [{ type: 'waits' }, undefined, ({ id }) => id],
    [{ type: 'sessions' }, undefined, ({ name }) => name],
    [{ type: 'session', name: 's' }, 'holders', ({ value }) => value.fence],
  ]
  let spanning = 0
  forSeeds(4, (seed) => {
    const [machine, unread] = [new Machine(), new Machine()]
    const apply = (now, commands) => (unread.apply(now, commands), machine.apply(now, commands))
    const workload = new Workload(seed, { machine, apply }, { revoking: true })
    for (let round = 0; round < 30; round++) {
      const [query, section, keyOf] = lists[round % lists.length]
      const keysNow = () => new Set(pageOf(machine, query, { section }).items.map(keyOf))
      const seen = []
      let [stayed, cursor] = [keysNow(), undefined]
      do {
        const page = pageOf(machine, query, { section, cursor, limit: 1 })
        seen.push(...new Set(page.items.map(keyOf)))
        cursor = page.next
        workload.step()
        const now = keysNow()
        stayed = new Set([...stayed].filter((key) => now.has(key)))
      } while (cursor)
      assert.equal(new Set(seen).size, seen.length)
      assert.ok([...stayed].every((key) => seen.includes(key)))
      if (stayed.size > 1) spanning++
      for (const { name, participants, holders, waiters } of machine.views.list()) {
        const view = machine.views.describe(name)
        assert.deepEqual(
          [participants, holders, waiters],
          [view.participants, view.holders, view.waiters].map(({ length }) => length),
        )
      }
    }
    assert.equal(machine.store.hash(), unread.store.hash())
  })
  t.ok(spanning > 20, `${spanning} readings took several pages`)
})

t.test('a page costs what it holds, wherever it begins and whatever its filter', async (t) => {
  const driver = new MachineDriver()
  askMany(driver, 10_000, (at) => ({ targets: [lock(`job-${(at * 7919) % 10_000}`)] }))
  const { get } = Object.getOwnPropertyDescriptor(Session.prototype, 'name')
  let looks = 0
  Object.defineProperty(Session.prototype, 'name', {
    get() {
      looks++
      return get.call(this)
    },
  })
  t.teardown(() => Object.defineProperty(Session.prototype, 'name', { get }))
  t.equal(pageOf(driver.machine, { type: 'sessions', after: 'lock/job-5' }, { limit: 10 }).items.length, 10)
  t.ok(looks < 100, `ten of 10,000 sessions took ${looks} looks at a name`)
  for (const [query, scope] of [[{ contains: 'nothing' }], [{}, { kind: 'read', prefixes: ['other'] }]]) {
    const pages = pagesOf(driver.machine, { type: 'sessions', ...query }, { scope })
    t.same(
      pages.map(({ items }) => items.length),
      Array(Math.ceil(10_000 / PAGE_LIMITS.scanned)).fill(0),
    )
  }
  looks = 0
  const names = pagesOf(driver.machine, { type: 'sessions' }).flatMap(({ items }) => items.map(({ name }) => name))
  t.ok(looks < 5 * 10_000, `all of them took ${looks}`)
  t.ok(names.length === 10_000 && names.every((name, at) => at === 0 || names[at - 1] < name))
})

t.test('a page of waits is bounded in bytes, and its compact form describes each blocker once', async (t) => {
  const driver = new MachineDriver()
  askMany(driver, 1016, (at) => ({
    targets: [semaphore('gpu', 16)],
    label: at < 16 ? `${at}`.padEnd(1024, '.') : `w${at}`,
  }))
  const total = (pages) => pages.reduce((sum, { length }) => sum + length, 0)
  const [plain, compact] = [undefined, true].map((one) => pagesOf(driver.machine, { type: 'waits' }, { compact: one }))
  t.ok(plain.every(({ length }) => length < PAGE_LIMITS.length + 32 * 1024))
  t.equal(plain.flatMap(({ items }) => items).length, 1000)
  t.ok(total(compact) < total(plain) / 20, `${total(compact)} characters against ${total(plain)}`)
  t.match(pageOf(driver.machine, { type: 'waits', label: 'w99' }).items, { length: 1, 0: { label: 'w99' } })
  t.same(pageOf(driver.machine, { type: 'waits', session: 'lock/other' }).items, [])
})

t.test('a cursor keeps any name, and a made-up one is refused', async (t) => {
  const position = [3, '\ud800.\0/é', '']
  t.same(decodeCursor('backlog', encodeCursor('backlog', position)), position)
  const { machine } = new MachineDriver()
  for (const cursor of ['', 'waits.n1', 'sessions.n1', 'sessions.x', 'sessions.nNaN'])
    t.throws(() => pageOf(machine, { type: 'sessions' }, { cursor }), { code: 'INVALID', message: /cursor/ })
  t.throws(() => pageOf(machine, { type: 'sessions' }, { section: 'head' }), { code: 'INVALID' })
})
