// One node's history files: their bounds, and what damage and a failing disk do to them.
import t from 'tap'
import { EventLoop, SimProcess } from '#chaos/sim/event-loop.js'
import { SimHistoryFolder } from '#chaos/sim/history-files.js'
import { toPage } from '#src/service/history/findings.js'
import { searchHistory } from '#src/service/history/search.js'
import { HistoryStore } from '#src/service/history/store.js'

const MIB = 1024 * 1024
const DAY = 86_400_000
const NOTHING = Object.fromEntries(
  'client label lease fence waitedMs heldMs outcome token operation details'.split(' ').map((field) => [field, null]),
)
const grant = (name, more) => ({ ...NOTHING, type: 'granted', sessions: [name], actions: ['acquire'], ...more })
const act = (operation) => ({ ...grant('s'), type: 'admin', actions: [], operation, details: { as: 'finish' } })

async function open(
  folder = new SimHistoryFolder(),
  settings = { maxAgeMs: 30 * DAY, maxBytes: MIB },
  cluster = 'one',
) {
  const loop = new EventLoop()
  const clock = new SimProcess(loop)
  const wall = { now: 100 * DAY }
  const logger = { info() {}, warn() {} }
  const store = await HistoryStore.open({
    files: folder.openIn(clock),
    cluster,
    settings,
    clock,
    wallClock: () => wall.now,
    logger,
  })
  const add = (record, at = wall.now) => {
    store.add(record, store.lastIndex + 1, at)
    store.finishEntry(store.lastIndex + 1)
  }
  const settle = () => loop.runUntil(() => false, 11_000)
  const flood = async (rounds) => {
    for (let round = 0; round < rounds; round++) {
      for (let count = 0; count < 500; count++) add(grant(`lock/${round}/${count}`))
      await settle()
    }
  }
  const find = async (filter, budgetMs = Infinity) => {
    const search = { before: `${store.lastIndex + 1}-0`, scope: { kind: 'admin' }, ...filter }
    return toPage(await searchHistory(store, search, { budgetMs, date: wall.now }))
  }
  return { folder, loop, store, wall, add, settle, flood, find }
}

const bytesIn = ({ files }) => [...files.values()].reduce((sum, { length }) => sum + length, 0)

t.test('a record comes back from the disk as it was', async (t) => {
  const { folder, add, settle, wall } = await open()
  const text = 'é "\\\n\ud800'
  const records = [
    grant(text, { client: text, label: 'granted', lease: 0, fence: 2 ** 53 - 2, waitedMs: 0, heldMs: 2 ** 40 }),
    grant('a', { sessions: ['a', 'b'], actions: ['x', 'a'], token: 't', outcome: 'finished' }),
    act('resolve'),
  ]
  records.forEach((record, at) => add(record, wall.now - at))
  await settle()
  const { find } = await open(folder)
  const expected = records.map((record, at) => ({
    id: `${at + 1}-0`,
    at: new Date(wall.now - at).toISOString(),
    ...record,
  }))
  t.strictSame((await find()).records, expected.toReversed())
  t.strictSame((await find({ session: text })).records, [expected[0]])
})

t.test(
  "a flood of grants or of clients' changes stays within the size, and pushes out no act of an admin",
  async (t) => {
    const { folder, add, flood, find } = await open()
    add(act('resolve'))
    for (let count = 0; count < 20_000; count++) add(act('pause-rate'))
    await flood(80)
    t.ok(bytesIn(folder) <= MIB && bytesIn(folder) > 0.7 * MIB, `${bytesIn(folder)} bytes`)
    const oldest = await find({ before: '2-0' })
    t.same(
      oldest.records.map(({ operation }) => operation),
      ['resolve'],
    )
    t.match(await find({ session: 'lock/0/0' }), { records: { length: 0 }, gaps: [{ reason: 'trimmed', since: null }] })
    t.equal((await find({ session: 'lock/70/7' })).records.length, 1)

    let pages = 0
    const found = []
    for (let page = {}; page.next !== null; pages++) {
      page = await find({ session: 'lock/70/7', ...(page.next && { before: page.next }) }, 0)
      found.push(...page.records)
    }
    t.same([found.length, pages > 10], [1, true], 'a search that runs out of time continues from its cursor')

    folder.freeBytes = 0
    await flood(1)
    t.ok(bytesIn(folder) < 0.2 * MIB, 'the grants make way on a full disk')
    t.match((await find({ session: 'lock/70/7' })).gaps, [{ reason: 'trimmed' }, { reason: 'disk-full' }])
  },
)

t.test('records expire on an idle node', async (t) => {
  const { folder, add, settle, find, wall } = await open()
  add(act('resolve'))
  await settle()
  wall.now += 20 * DAY
  add(act('set'))
  await settle()
  wall.now += 11 * DAY
  await settle()
  t.match(await find(), {
    records: { length: 1, 0: { operation: 'set' } },
    gaps: [{ reason: 'trimmed', kinds: ['admin'] }],
  })
  t.same((await find({ since: wall.now - 12 * DAY })).gaps, [])
  t.notOk(folder.files.has('admin-1'))
})

t.test('damage is reported as a gap, and the rest stays readable', async (t) => {
  const { folder, flood } = await open()
  await flood(5)
  const { files } = folder
  files.get('grants-1')[100] ^= 1
  files.delete('grants-501')
  files.set('grants-1001', files.get('grants-1001').subarray(0, 50))
  files.get('grants-1501.keys').fill(0)
  const { find } = await open(folder)
  for (const round of [0, 1, 2])
    t.match(await find({ session: `lock/${round}/3` }), { records: { length: 0 }, gaps: [{ reason: 'damaged' }] })
  for (const round of [3, 4]) t.equal((await find({ session: `lock/${round}/3` })).records.length, 1)
})

t.test('a failing disk gets a bounded buffer, which is written when the disk is back', async (t) => {
  const { folder, store, add, settle } = await open(undefined, { maxAgeMs: DAY, maxBytes: 64 * MIB })
  folder.isFailing = true
  for (let count = 0; count < 20_000; count++) add(grant(`${count}`.padEnd(1000)))
  add(act('resolve'))
  await settle()
  t.ok(store.logs.grants.unwrittenBytes < 9 * MIB)
  folder.isFailing = false
  await settle()
  const { find } = await open(folder)
  t.match(await find({ session: '0'.padEnd(1000) }), {
    records: { length: 1 },
    gaps: [{ reason: 'overloaded', kinds: ['grants'] }],
  })
  t.match(await find({ recordType: 'admin' }), { records: { length: 1 }, gaps: { length: 0 } })
})

t.test('the grants make way even if the disk is too full for any write', async (t) => {
  const { folder, flood, find } = await open()
  await flood(20)
  const before = bytesIn(folder)
  Object.assign(folder, { freeBytes: 0, isFailing: true })
  await flood(1)
  t.ok(bytesIn(folder) < before / 4, `${bytesIn(folder)} of ${before} bytes`)
  t.match((await find({ session: 'lock/3/3' })).gaps, { length: 1, 0: { reason: 'disk-full', kinds: ['grants'] } })
})

t.test("the history of another cluster is left as it is, and is not taken for this cluster's", async (t) => {
  const { folder, flood } = await open()
  await flood(1)
  t.equal((await open(folder, undefined, 'another')).store, undefined)
  t.equal((await (await open(folder)).find({ session: 'lock/0/0' })).records.length, 1)
})

t.test('a flush, which a checkpoint waits for, does not wait for the indexing of a file', async (t) => {
  const { loop, store, add, flood } = await open()
  store.options.files.read = () => new Promise(() => {})
  await flood(1)
  add(act('resolve'))
  void store.flush()
  await loop.runUntil(() => false, 100)
  t.equal(store.savedIndex, store.lastIndex)
})
