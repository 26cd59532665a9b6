import fc from 'fast-check'
import t from 'tap'
import { fetchChains } from '#src/cli/commands/why/why.js'
import { jsonLines } from '#src/cli/output.js'

t.test('JSON that is printed in pieces is the text that one piece would be', async (t) => {
  const values = fc.oneof(
    fc.jsonValue(),
    fc.dictionary(fc.string(), fc.array(fc.option(fc.jsonValue(), { nil: undefined }))),
  )
  const agrees = fc.property(values, (value) => [...jsonLines(value)].join('\n') === JSON.stringify(value, null, 2))
  t.doesNotThrow(() => fc.assert(agrees, { seed: 1, numRuns: 500 }))
  t.equal([...jsonLines({ waiters: [{ a: 1 }, { a: 2 }], missing: undefined })].length, 6)
})

t.test('why fetches only the waits that a label leads to, unless the chain is long', async (t) => {
  // Each lease waits for the next, up to the hundredth.
  const waits = Array.from({ length: 100 }, (_, lease) => ({
    lease,
    label: `${lease}`,
    blockers: [{ lease: lease + 1 }],
  }))
  let calls = 0
  const listWaits = async ({ label, alsoLeases } = {}) => {
    calls++
    return waits.filter((wait) => (label ?? wait.label) === wait.label || alsoLeases.includes(wait.lease))
  }
  t.same(await fetchChains({ listWaits }, { label: '97' }), waits.slice(97))
  calls = 0
  t.same([await fetchChains({ listWaits }, { label: '0' }), calls], [waits, 6])
})
