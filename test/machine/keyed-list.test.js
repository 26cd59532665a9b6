import t from 'tap'
import { KeyedList } from '#src/base/keyed-list.js'

t.test('a keyed list finds items and their neighbours across its chunks', async (t) => {
  const list = new KeyedList(({ key }) => key)
  t.same([list.get(1), list.above(1), list.below(1), list.take(0, 5)], [undefined, undefined, undefined, []])
  // The factor is coprime to the count, so the even keys below 4,000 arrive in a scattered order.
  const items = Array.from({ length: 2000 }, (_, at) => ({ key: 2 * ((at * 777) % 2000) }))
  for (const item of items) list.add(item)
  for (const item of items) if (item.key % 3 === 0) list.delete(item)
  const keys = items.flatMap(({ key }) => (key % 3 === 0 ? [] : key)).sort((a, b) => a - b)
  const probes = Array.from({ length: 4003 }, (_, at) => at - 1)
  const found = probes.map((key) => [list.get(key), list.above(key), list.below(key), ...list.take(key, 2)])
  const expected = probes.map((key) => {
    const later = keys.filter((one) => one > key)
    return [keys.find((one) => one === key), later[0], keys.findLast((one) => one < key), ...later.slice(0, 2)]
  })
  t.equal(JSON.stringify(found.map((row) => row.map((item) => item?.key))), JSON.stringify(expected))
})
