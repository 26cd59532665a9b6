import assert from 'node:assert/strict'
import fc from 'fast-check'
import t from 'tap'
import { toShorthand, expand } from '#src/api/shorthand.js'

const sometimes = (...values) => fc.constantFrom(undefined, undefined, undefined, undefined, undefined, ...values)
const target = fc.oneof(
  fc.record({ session: fc.constant('s'), action: fc.constant('a'), participant: sometimes({ name: 'p', enroll: 0 }) }),
  fc.record({
    recipe: fc.constantFrom('lock', 'lock', 'election'),
    name: fc.constant('n'),
    action: fc.constantFrom('lock', 'lock', 'lead'),
    params: sometimes({}),
    count: sometimes(2),
  }),
)
const request = fc.record({
  type: fc.constant('request'),
  targets: fc.array(target, { maxLength: 2 }),
  mode: fc.constantFrom('wait', 'wait', 'try'),
  fire: fc.boolean(),
  label: sometimes('l'),
  owner: sometimes('o'),
  adopt: sometimes(0),
})

t.test('a short form means the request that it stands for', async (t) => {
  const seen = new Set()
  const meansTheSame = fc.property(request, (operation) => {
    const sent = toShorthand(operation)
    seen.add(sent.type)
    if (sent !== operation) assert.deepEqual(expand(sent), JSON.parse(JSON.stringify(operation)))
  })
  fc.assert(meansTheSame, { seed: 1, numRuns: 3000 })
  t.same([...seen].sort(), ['fire', 'lock', 'request'])
})
