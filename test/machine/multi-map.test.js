import t from 'tap'
import { MultiMap } from '#src/base/multi-map.js'

t.test('a MultiMap keeps each value once, in order of addition, and drops a key with its last value', async (t) => {
  const map = new MultiMap()
  for (const value of [2, 1, 2]) map.add('a', value)
  map.add('b', 1)
  t.same([...map.get('a')], [2, 1])
  map.delete('a', 2)
  map.delete('a', 3)
  t.same([[...map.get('a')], map.has('a'), map.size], [[1], true, 2])
  map.delete('a', 1)
  t.same([[...map.get('a')], map.has('a'), map.size], [[], false, 1])
  map.deleteAll('b')
  t.equal(map.size, 0)
})
