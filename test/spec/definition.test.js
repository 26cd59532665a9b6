import { readFileSync } from 'node:fs'
import t from 'tap'
import { toMilliseconds } from '#src/base/duration.js'
import { compileDefinition, prepareDefinition } from '#src/spec/definition.js'

const prepare = (text, params) => prepareDefinition({ text, file: 'p.yaml', params })
const withAction = (action) => `protocol: p\nplaces: { floor: 1 }\nactions:\n  go: ${action}\n`

const MISTAKES = [
  ['', /^p.yaml:1: the file is empty/],
  ['- a', /^p.yaml:1: expected a map, found a list/],
  ['places: {}', /protocol: is missing/],
  ['workflow: w', /declares a workflow/],
  ['protocol: p\nplcaes: {}', /^p.yaml:2: plcaes: unknown key "plcaes"; did you mean "places"/],
  ['protocol: p\nplaces: [a', /^p.yaml:2: /],
  ['protocol: p\nprotocol: q', /^p.yaml:2: the key "protocol" appears twice/],
  ['protocol: p\n---\nprotocol: q', /^p.yaml:2: a file holds one document/],
  ['protocol: p\nplaces: { a: -1 }', /^p.yaml:2: places.a: expected at least 0, found -1/],
  ['protocol: p\nparams: { n: 1 }\nplaces: { a: params.n }', /did you mean "n"/],
  ['protocol: p\nplaces: { a: 1.5 }', /^p.yaml:2: places.a: expected a whole number/],
  ['protocol: p\nplaces: { a: size }', /unknown param "size"/],
  ['protocol: p\nplaces: { a: "1" }', /without quotes/],
  ['protocol:\u00a0p\nplaces: {}', /^p.yaml:1: .*non-breaking space/],
  ['// rules\n{\n"protocol": "p" }', /^p.yaml:1: .*a comment begins with #/],
  ['{\n// rules\n"protocol": "p" }', /^p.yaml:2: .*a comment begins with #/],
  ['```yaml\nprotocol: p\n```', /remove the ``` lines/],
  ['protocol: p\nplaces: { __proto__: 1 }', /cannot be used as a name/],
  ['protocol: p\nroles: { r: { min: 2, max: 1 } }', /min \(2\) is above max \(1\)/],
  ['protocol: p\nroles: { r: { from: 10.0.0.0/40 } }', /not a range/],
  ['protocol: p\nchannels: { c: { send: nobody } }', /channels.c.send: unknown role "nobody"/],
  ['protocol: p\nchannels: { c: { order: fifi } }', /did you mean "fifo"/],
  ['protocol: p\nchannels: { c: { jitter: soon } }', /expected a duration/],
  ['protocol: p\ninvariants: [tokens.a > 0]', /invariants.0: unknown place "a"/],
  [withAction('{ hold: flor }'), /^p.yaml:4: actions.go.hold: unknown place "flor"; did you mean "floor"/],
  [withAction('{ hold: constructor }'), /unknown place "constructor"/],
  [withAction('{ hodl: floor }'), /^p.yaml:4: .*did you mean "hold"/],
  [withAction('{ hold: { floor: 0 } }'), /^p.yaml:4: actions.go.hold/],
  [withAction('{ priority: high }'), /expected a whole number, found "high"/],
  [withAction('{ when: floor > 0 }'), /write tokens.floor/],
  [withAction('{ when: tokens.floor > }'), /cannot read/],
  [withAction('{ when: tokens.floor > 0 and true }'), /write &&/],
  [withAction('{ when: tokens.floor = 0 }'), /write ==/],
  [withAction('{ when: tokens.in-use > 0 }'), /name with a hyphen/],
  [withAction(`{ when: tokens.floor == '2' }`), /the types do not fit: int == string/],
  [withAction('{ when: !(tokens.floor > 0) }'), /YAML reads a leading !/],
  [withAction('{ when: tokens.floor }'), /must be true or false/],
  [withAction('\n    when: ! (tokens.floor > 0)'), /^p.yaml:5: YAML reads a leading !/],
  [withAction(`{ when: "'a'.matches('a')" }`), /unknown function "matches"/],
  [withAction('{ when: "[1].all(x, x > 0)" }'), /unknown function "all"/],
  [withAction(`{ when: "name == 'x'" }`), /unknown variable "name"/],
  [withAction('{ hold: "\\e[2J" }'), /unknown place "\\u001b\[2J"/],
  [`protocol: ${'['.repeat(50_000)}`, /^p.yaml:1: /, 'LIMIT'],
  [
    `a: &a [x, x]\n${[...'bcdefghijk'].map((key, at) => `${key}: &${key} [${Array(9).fill(`*${'abcdefghij'[at]}`)}]`).join('\n')}`,
    /^p.yaml:\d+: aliases add more than/,
    'LIMIT',
  ],
]

t.test('each mistake in a protocol is refused with its file, line and cause', async (t) => {
  for (const [text, message, code = 'INVALID'] of MISTAKES)
    t.throws(() => prepare(text), { code, message }, text.slice(0, 80))
})

t.test('a file gives the same definition however it was saved', async (t) => {
  const clean = 'protocol: p\nplaces:\n  a: 1\n  b: 0\nactions:\n  go: { hold: a }\n  idle: {}\n'
  const variants = [
    `\ufeff${clean}`,
    clean.replaceAll('\n', '\r\n'),
    clean.replaceAll('\n', '\r'),
    clean.replaceAll('\n', '  # note\n\n'),
    `---\n${clean}...\n`,
    clean.replace('idle: {}', 'idle:'),
    '{\n\t"actions": {"idle": {}, "go": {"hold": "a"}},\n\t"places": {"b": 0, "a": 1},\n\t"protocol": "p"\n}',
  ]
  for (const text of variants) t.equal(prepare(text), prepare(clean))
})

t.test('params are set by name and type, from text too', async (t) => {
  const text = 'protocol: p\nparams: { size: 1, tag: x }\nplaces: { a: size }'
  const { net, definition } = compileDefinition(prepare(text, { size: '5', tag: '7' }))
  t.strictSame([net.initial, definition.params], [[5], { size: 5, tag: '7' }])
  t.throws(() => prepare(text, { sise: 2 }), /did you mean "size"/)
  t.throws(() => prepare(text, { size: 'many' }), /expected a whole number/)
  t.throws(() => prepare(text, { size: -1 }), /must be a whole number from 0/)
})

t.test('durations are milliseconds or text', async (t) => {
  t.strictSame([250, '250', '5s', '1.5m', '1h30m'].map(toMilliseconds), [250, 250, 5000, 90_000, 5_400_000])
  for (const bad of [-1, NaN, '', 's', '5x', '5s later', '25d', null]) t.equal(toMilliseconds(bad), undefined)
})

t.test('the examples compile, with their channel tables', async (t) => {
  const compile = (name) =>
    compileDefinition(prepare(readFileSync(new URL(`../../examples/${name}`, import.meta.url), 'utf8')))
  t.same([...compile('deploys.yaml').actions.keys()], ['deploy', 'migrate'])
  t.same(compile('lecture.yaml').definition.channels.audio, { reliable: false, jitter: '80ms' })
})

t.test('long text params and long lists of invariants are refused', async (t) => {
  t.throws(() => prepare(`protocol: p\nparams: { tag: ${'x'.repeat(1025)} }`), /params\.tag: .*1024/)
  t.throws(() => prepare(`protocol: p\ninvariants: [${'true,'.repeat(1001)}]`), /invariants: .*1000/)
})
