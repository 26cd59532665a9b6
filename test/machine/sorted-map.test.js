import assert from 'node:assert/strict'
import fc from 'fast-check'
import t from 'tap'
import { SortedMap } from '#src/base/sorted-map.js'

t.test('Ranked agrees with a sorted array', async (t) => {
  // Keys that differ only above 32 bits get the same rank.
  const key = fc.tuple(fc.integer({ min: -1, max: 2 }), fc.nat(15)).map(([high, low]) => high * 2 ** 40 + low)
  const property = fc.property(
    fc.array(fc.tuple(fc.boolean(), key, key), { minLength: 100, maxLength: 200 }),
    (steps) => {
      const ranked = new SortedMap()
      let sorted = []
      for (const [adds, key, probe] of steps) {
        ranked.delete(key)
        if (adds) ranked.add(key, key)
        sorted = [...sorted.filter((other) => other !== key), ...(adds ? [key] : [])].sort((a, b) => a - b)
        assert.deepEqual(
          [[...ranked], ranked.size, ranked.first, ranked.last],
          [sorted, sorted.length, sorted[0], sorted.at(-1)],
        )
        assert.deepEqual(
          [ranked.below(probe), ranked.get(probe), ranked.above(probe)],
          [
            sorted.findLast((one) => one < probe),
            sorted.find((one) => one === probe),
            sorted.find((one) => one > probe),
          ],
        )
      }
    },
  )
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 30 }))
})
