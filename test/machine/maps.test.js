import assert from 'node:assert/strict'
import fc from 'fast-check'
import t from 'tap'
import { ShardedMap } from '#src/base/sharded-map.js'
import { SmallMap } from '#src/base/small-map.js'

const KEYS = [0, 1, 33, 2 ** 40, '', '1', 'a', 'lock/a']
const sorted = (items) => [...items].map((item) => JSON.stringify(item)).sort()

const LISTS_OF = new Map([
  [SmallMap, (map) => [map, map.keys(), map.values()]],
  [ShardedMap, (map) => [map.values()]],
])

for (const [Kind, listsOf] of LISTS_OF) {
  t.test(`a ${Kind.name} agrees with a Map after any changes`, async (t) => {
    const changes = fc.array(fc.tuple(fc.constantFrom('set', 'delete'), fc.constantFrom(...KEYS), fc.nat(3)), {
      size: 'medium',
    })
    const viewOf = (map) => [map.size, KEYS.map((key) => [map.has(key), map.get(key)]), listsOf(map).map(sorted)]
    const agrees = fc.property(changes, (steps) => {
      const maps = [new Kind(), new Map()]
      for (const [method, key, value] of steps) {
        for (const map of maps) map[method](key, value)
        assert.deepEqual(...maps.map(viewOf))
      }
    })
    t.doesNotThrow(() => fc.assert(agrees, { seed: 1, numRuns: 100 }))
  })
}

t.test('the shards of a ShardedMap are all used, and do not reach a power of two together', async (t) => {
  for (const keyOf of [(at) => at, (at) => `lock/held-${at}`, (at) => `${at % 16}/${at >> 4}`]) {
    const map = new ShardedMap()
    for (let at = 0; at < 100_000; at++) map.set(keyOf(at), at)
    const sizes = map.shards.map(({ size }) => size).sort((a, b) => a - b)
    t.equal(sizes.filter(Boolean).length, 32)
    t.ok(sizes[27] > 1.4 * sizes[4] && sizes[31] < 100_000 / 16, `${sizes}`)
  }
})
