import fc from 'fast-check'
import t from 'tap'
import { parseJson } from '#src/api/validate.js'

const depthOf = (value) =>
  typeof value === 'object' && value !== null ? 1 + Math.max(0, ...Object.values(value).map(depthOf)) : 0

t.test('the limit on nesting ignores brackets, quotes and backslashes in strings', async (t) => {
  const text = fc.string({ unit: fc.constantFrom(...'"\\[]{}a') })
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof({ depthSize: 'small' }, text, fc.array(tie('value')), fc.dictionary(text, tie('value'))),
  }))
  for (const sample of fc.sample(fc.array(value), { seed: 1, numRuns: 100 })) {
    const parse = (frameDepth) => parseJson(JSON.stringify(sample), { frameBytes: Infinity, frameDepth }, 'frame')
    t.doesNotThrow(() => parse(depthOf(sample)))
    t.throws(() => parse(depthOf(sample) - 1), { code: 'LIMIT' })
  }
})
