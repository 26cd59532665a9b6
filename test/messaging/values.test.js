import { runInNewContext } from 'node:vm'
import fc from 'fast-check'
import t from 'tap'
import { decodeBody, encodeBody, fromJson, toJson } from '#src/api/bodies.js'
import { findLoss } from '#src/api/exact-json.js'
import { prepareDefinition } from '#src/spec/definition.js'
import { readYaml } from '#src/spec/yaml-file.js'
import { setUpWorkflow } from '../support/workflows.js'

const write = (value) => toJson(value, 'the value', 100_000)
const circular = { list: [] }
circular.list.push(circular)
class Money {
  toJSON() {
    return '1.00'
  }
}

const REFUSED = [
  [new TypeError('x'), 'a TypeError'],
  [/x/, 'a RegExp'],
  [new Headers(), 'a Headers'],
  [new Map(), 'a Map'],
  [new Date(NaN), 'an invalid Date'],
  [NaN, 'NaN'],
  [-Infinity, '-Infinity'],
  [1n, 'a bigint'],
  [undefined, 'undefined'],
  [() => 1, 'a function'],
  [Symbol('x'), 'a symbol'],
  [new Money(), 'a Money'],
  [new (class Rows extends Array {})(), 'a Rows'],
  [Object(1), 'a Number'],
  [Object.create({ inherited: 1 }), 'an object that inherits properties'],
  [{ [Symbol('x')]: 1 }, 'an object with a symbol as a key'],
  [Object.assign([1], { total: 1 }), 'an array with named properties'],
  [Buffer.of(1), 'bytes, which can only be a whole body,'],
  [runInNewContext('new Error("x")'), 'an Error'],
  [runInNewContext('new (class Order {})'), 'an Order'],
]

t.test('what JSON would change is refused with its path', async (t) => {
  for (const [value, what] of REFUSED) {
    const message = `the value cannot be written as JSON: it holds ${what} at order["line items"][1]`
    t.throws(() => write({ order: { 'line items': [0, value] } }), { code: 'INVALID', message })
  }
  t.throws(() => write(circular), { message: /a circular reference at list\[0\]$/ })
  t.throws(() => write(new Array(2)), { message: /undefined at \[0\]$/ })
  let doubled = [1]
  for (let level = 0; level < 60; level++) doubled = [doubled, doubled]
  t.throws(() => write(doubled), { code: 'LIMIT' })
})

t.test('plain values pass, from any realm', async (t) => {
  const source = '({ at: new Date(0), gone: undefined, list: [{}, null], bare: Object.create(null) })'
  t.equal(write(runInNewContext(source)), '{"at":"1970-01-01T00:00:00.000Z","list":[{},null],"bare":{}}')
  t.same([...decodeBody(encodeBody(runInNewContext('Uint8Array.of(1, 2).buffer')))], [1, 2])
  fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      const text = write(value)
      return text === JSON.stringify(value) && findLoss(text, { printedDoubles: true }) === undefined
    }),
    { numRuns: 2000 },
  )
})

t.test('JSON text that parsing would change is refused with its path', async (t) => {
  const changed = ['3889108265204450030', '-9007199254740993', '1e999', '1e-999', '3.889108265204450031e18']
  for (const number of changed) {
    const message = `the body has the number ${number} at a[1].id, which would be read as ${Number(number)}`
    t.throws(() => fromJson(`{"x":{},"a":[[],{"s":"\\"[,","id":${number}}]}`, 'the body'), { code: 'INVALID', message })
  }
  const kept = ['9007199254740992', '1e21', '6.0221407599999999e23', '0.10000000000000001', '0e999', '-0.0']
  for (const number of [...kept, '"3889108265204450030"']) t.equal(findLoss(`[${number}]`), undefined, number)
  t.equal(findLoss('[{"a":1},{"a":{"a":"a"},"b":2,"\\u0061":3}]'), 'the key "a" twice at [1]')
})

t.test(
  'a whole number that a caller writes must be exact, while a double that the library wrote arrives',
  async (t) => {
    for (const number of ['3889108265204450000', '3889108265204450000.0'])
      t.match(findLoss(`[${number}]`), `the number ${number} at [0], which would be read as 3889108265204449792`)
    for (const number of ['1000000000000000000', '-9007199254740994']) t.equal(findLoss(number), undefined, number)
    const doubles = [1e21, 2 ** 63, -(2 ** 60)]
    t.same(decodeBody(encodeBody(doubles)), doubles)
  },
)

t.test('a refused input starts no run, and a refused output makes an incident that names its path', async (t) => {
  const { cluster, call, admin, start, worker } = await setUpWorkflow({ a: {} })
  await t.rejects(start({ since: new Date(NaN) }), { code: 'INVALID', message: /the input .* invalid Date at since/ })
  const { errors } = await worker({ a: () => ({ problems: [new Error('x')] }) })
  await start({})
  await cluster.until(() => errors.length > 0)
  await cluster.run(200)
  t.match(await call(admin.incidents()), [{ cause: /the output .* an Error at problems\[0\]/ }])
})

const read = (text) => readYaml(text, 'f.yaml', (value) => value)

t.test('YAML keys keep their text, and numbers their digits', async (t) => {
  const keys = ['007', '7', '1.10', '1.1', '0x10', '1e3', 'null', 'True', '3889108265204450030']
  t.same(Object.keys(read(keys.map((key) => `${key}: 1`).join('\n'))).sort(), keys.toSorted())
  const protocol = 'protocol: p\nplaces: { 007: 1 }\nactions: { 1.10: { hold: { 007: 1 } } }'
  t.match(JSON.parse(prepareDefinition({ text: protocol })), { places: { '007': 1 }, actions: { '1.10': {} } })
  for (const number of ['3889108265204450030', '1e999', '0xFFFFFFFFFFFFFFFF'])
    t.throws(() => read(`a: 1\nid: ${number}`), { message: `f.yaml:2: the file has the number ${number}, which` })
})

t.test('an anchor may be used any number of times, within a bound on the result', async (t) => {
  const uses = Array.from({ length: 500 }, (_, at) => `k${at}: ${at % 2 ? '*base' : '{ <<: *base, b: 3 }'}`)
  const value = read(['base: &base { a: [1], b: 2 }', ...uses].join('\n'))
  t.strictSame(
    [value.k498, value.k499],
    [
      { a: [1], b: 3 },
      { a: [1], b: 2 },
    ],
  )
  t.strictSame(read('[&a 1, *a, &a 2, *a]'), [1, 1, 2, 2])
  t.throws(() => read(`a: &a ${'x'.repeat(100_000)}\nb: [${Array(10).fill('*a')}]`), { code: 'LIMIT' })
  t.throws(() => read('a: &a [*a]'), { message: /^f.yaml:1: the alias "\*a" is inside its own anchor/ })
  t.throws(() => read('a: 1\nb: *.created'), { message: /^f.yaml:2: .* put it in quotes/ })
})
