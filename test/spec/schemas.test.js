import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import Ajv from 'ajv'
import t from 'tap'
import { parse } from 'yaml'
import { configSchema } from '#src/node/config.js'
import { prepareDefinition } from '#src/spec/definition.js'
import { groupJsonSchema, protocolJsonSchema, toJsonSchema } from '#src/spec/json-schema.js'

const shipped = (name) => createRequire(import.meta.url)(`petrel/schemas/${name}.json`)
const accepts = (name, text) => new Ajv().validate(shipped(name), parse(text))

t.test('the shipped schemas are current; `npm run schemas` writes them', async (t) => {
  t.strictSame(shipped('protocol'), protocolJsonSchema())
  t.strictSame(shipped('group'), groupJsonSchema())
  t.strictSame(shipped('node'), toJsonSchema(configSchema, 'Petrel node'))
})

t.test('every key has a description', async (t) => {
  const keysIn = (schema) =>
    typeof schema === 'object'
      ? [...Object.entries(schema.properties ?? {}), ...Object.values(schema).flatMap(keysIn)]
      : []
  const keys = keysIn(['protocol', 'group', 'node'].map(shipped))
  t.ok(keys.some(([key]) => key === 'maxHold'))
  t.same(
    keys.filter(([, { description }]) => !description),
    [],
  )
})

t.test('the schema and Petrel accept the same files', async (t) => {
  t.ok(accepts('group', readFileSync('examples/orders.yaml', 'utf8')))
  t.notOk(accepts('group', 'group: g\ntopics: [a]\nprimarys: 2'))
  const good = [
    ...['deploys', 'lecture'].map((name) => readFileSync(`examples/${name}.yaml`, 'utf8')),
    'protocol: p\nroles:\n  student:\nactions:\n  idle:\nchannels:\n  chat:\nplaces:\ntogether:\ninvariants:',
    'protocol: p\nplaces: { a: { red: 1 } }\nactions: { b: { maxHold: 10 s }, c: }\ntogether: [[b], { c: 2 }]',
    '{ "$schema": "protocol.json", "protocol": "p", "patience": 250 }',
  ]
  for (const text of good) t.ok(accepts('protocol', text) && prepareDefinition({ text }), text.slice(0, 60))
  const typos = ['plcaes: {}', 'actions: { a: { hodl: x } }', 'actions: { a: { onAbort: prak } }', 'patience: soon']
  for (const typo of [
    ...typos,
    'places: { a: -1 }',
    'places: { a: }',
    'together: [b, c]',
    'roles: { r: { mni: 1 } }',
  ]) {
    const text = `protocol: p\n${typo}`
    t.notOk(accepts('protocol', text), typo)
    t.throws(() => prepareDefinition({ text }), { code: 'INVALID' }, typo)
  }
})

t.test("the schema of a node's config allows defaults and refuses typos", async (t) => {
  const config = 'name: n1\nmembers: { n1: { endpoint: "127.0.0.1:1", peer: "127.0.0.1:2" } }'
  t.ok(accepts('node', config))
  t.notOk(accepts('node', `${config}\nloglevel: info`))
})
