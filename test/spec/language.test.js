import t from 'tap'
import { fire, isEnabled } from '#src/petri/net.js'
import { compileDefinition, compileWithParams, prepareDefinition } from '#src/spec/definition.js'

const prepare = (text) => prepareDefinition({ text, file: 'p.yaml' })
const compile = (...lines) => compileDefinition(prepare(['protocol: p', ...lines].join('\n')))
const TYPED = 'places: { ready: { red: 2, blue: 0 }, floor: 1 }'

function tokensAfter({ net }, ...transitions) {
  const marking = [...net.initial]
  for (const transition of transitions) fire(transition, marking)
  return Object.fromEntries(net.places.map((name, at) => [name, marking[at]]).filter(([, tokens]) => tokens !== 0))
}

t.test('each token type is a place of its own', async (t) => {
  const protocol = compile(
    'params: { n: 3 }',
    'places: { ready: { red: n, blue: 0 } }',
    'actions: { paint: { take: { ready.red: 2 }, give: ready.blue } }',
  )
  const { start, finish, rollback } = protocol.actions.get('paint')
  t.same(tokensAfter(protocol, start, finish), { 'ready.red': 1, 'ready.blue': 1 })
  t.same(tokensAfter(protocol, start, rollback), { 'ready.red': 3 })
  t.same(tokensAfter(compileWithParams(protocol.definition, { n: 5 })), { 'ready.red': 5 })
})

t.test('an expression reads a token type in any spelling', async (t) => {
  const spellings = [
    'tokens.ready.red',
    'tokens["ready.red"]',
    'tokens["ready"]["red"]',
    'tokens.ready["red"]',
    'tokens . ready\n. red',
    '(tokens.ready.red)',
    '(tokens.ready).red',
    '(tokens).ready.red',
    'tokens.ready[("red")]',
    'size("😀") * tokens.ready.red + tokens.ready.blue',
  ]
  for (const spelling of spellings) {
    const { final, net, declaredPlaces } = compile(TYPED, `final: ${JSON.stringify(`${spelling} == 2`)}`)
    t.same([final.holds(net.initial), final.holds([0, 0, 0])], [true, false], spelling)
    t.ok(final.reads.includes(declaredPlaces.get('ready.red')))
  }
})

t.test('a group adds up what its members take, and shares what they need', async (t) => {
  const protocol = compile(
    'params: { n: 2 }',
    'places: { seats: 5, open: 1, stop: 0 }',
    'actions:',
    '  b: { take: { seats: 2 }, need: open, when: running.b == 0 }',
    '  c: { hold: seats, need: open, unless: stop, when: tokens.seats < 9 }',
    'together: [{ b: n, c: 1 }]',
  )
  const [group] = protocol.groups
  const enabledWith = (changes) =>
    isEnabled(
      group.start,
      protocol.net.places.map((name, at) => changes[name] ?? protocol.net.initial[at]),
    )
  t.equal(protocol.actions.get('c').group, group)
  t.same(tokensAfter(protocol, group.start), { open: 1, 'running.b': 2, 'running.c': 1 })
  t.ok(enabledWith({}))
  for (const changes of [{ seats: 4 }, { seats: 9 }, { open: 0 }, { stop: 1 }, { 'running.b': 1 }]) {
    t.notOk(enabledWith(changes), JSON.stringify(changes))
  }
  t.equal(compileWithParams(protocol.definition, { n: 7 }).groups[0].name, '7 × b + c')
  t.equal(compile('actions: { b: , c: }', 'together: [[b, c, b]]').groups[0].name, '2 × b + c')
})

t.test('turns, preempts, maxHold and kind reach the compiled protocol', async (t) => {
  const { actions, definition } = compile(
    'actions: { a: { turns: round-robin, maxHold: 10 s }, b: { preempts: [a, a], kind: local } }',
  )
  const settingsOf = ({ roundRobin, maxHoldMs, preempts }) => [roundRobin, maxHoldMs, preempts]
  t.strictSame(settingsOf(actions.get('a')), [true, 10_000, []])
  t.strictSame(settingsOf(actions.get('b')), [false, undefined, ['a']])
  t.equal(definition.actions.b.kind, 'local')
})

const action = (text) => [TYPED, `actions: { a: ${text}, quick: { instant: true }, kept: { onAbort: park } }`]
const group = (text) => ['actions: { b: , c: , t: { turns: round-robin } }', `together: ${text}`]

const MISTAKES = [
  [action('{ take: ready }'), /actions.a.take: "ready" has typed tokens; name a type, as in "ready.red"/],
  [action('{ take: { ready: { red: 1 } } }'), /typed place is written as ready.red/],
  [action('{ take: ready.rde }'), /did you mean "ready.red"/],
  [action('{ take: floor.red }'), /unknown place "floor.red"/],
  [action('{ when: tokens.ready > 0 }'), /has typed tokens/],
  [action('{ when: ready.red > 0 }'), /write tokens.ready.red/],
  [action('{ when: tokens.ready.red.x > 0 }'), /only tokens, running, count and params have members/],
  [action('{ turns: true }'), /did you mean "round-robin"/],
  [action('{ kind: conflict }'), /did you mean "conflicting"/],
  [action('{ maxHold: 0 }'), /at least 1ms/],
  [action('{ maxHold: 10 seconds }'), /expected a duration/],
  [action('{ maxHold: 1s, instant: true }'), /never held/],
  [action('{ preempts: quik }'), /unknown action "quik"; did you mean "quick"/],
  [action('{ preempts: a }'), /cannot preempt itself/],
  [action('{ preempts: quick }'), /is instant/],
  [action('{ preempts: kept }'), /parks/],
  [['', 'places: { ready: {} }'], /no token types/],
  [['', 'places: { ready: { red: -1 } }'], /places.ready.red: expected at least 0/],
  [['', 'places: { ready: { red: 1.5 } }'], /places.ready: expected a whole number/],
  [['', 'places: { ready: { red: 1 }, ready.red: 1 }'], /two places named/],
  [['params: { n: 1 }', 'final: params.n'], /must be true or false/],
  [group('[b, c]'), /each group is a list .* together: \[\[b, c\]/],
  [group('{ b: 3 }'), /expected a list, found a map/],
  [group('[[b, d]]'), /together.0.1: unknown action "d"/],
  [group('[[b, c], { b: 2 }]'), /already in the group "b \+ c"/],
  [group('[[b, t]]'), /takes turns/],
  [group('[{}]'), /at least one action/],
  [group('[{ b: 0 }]'), /together.0.b: expected at least 1/],
  [group('[{ b: n }]'), /unknown param "n"/],
]

t.test('each mistake is refused with its line and cause', async (t) => {
  for (const [lines, cause] of MISTAKES) {
    const message = new RegExp(`^p.yaml:3: .*${cause.source}`)
    t.throws(() => compile(...lines), { code: 'INVALID', message }, lines[1])
  }
})

t.test("names that JavaScript's objects also have work for every kind of name", async (t) => {
  for (const name of ['constructor', 'toString', 'hasOwnProperty', 'toJSON', 'length', 'size', 'get', 'then']) {
    const protocol = compile(
      ...[
        'params: { N: 2 }',
        'roles: { N: }',
        'places: { N: N, typed: { N: N } }',
        'actions:',
        '  N:',
        '    role: N',
        '    take: { N: 1, typed.N: 1 }',
        '    when: tokens.N == params.N && tokens.typed.N == 2 && running.N + count.N == 0',
        'together: [{ N: N }]',
        'channels: { N: { send: N, during: N } }',
      ].map((line) => line.replaceAll('N', name)),
    )
    const [{ start }] = protocol.groups
    t.ok(isEnabled(start, protocol.net.initial), name)
    t.same(tokensAfter(protocol, start), { [`running.${name}`]: 2 })
    const uses = ['places: { a: N }', 'together: [[N]]', 'final: params.N', 'actions: { a: { role: N } }', 'N: 1']
    for (const use of uses) t.throws(() => compile(use.replace('N', name)), /p.yaml:2: .*unknown/, use)
  }
})

t.test('accents work in either form, and a mix of forms is named as the cause', async (t) => {
  const [composed, decomposed] = ['NFC', 'NFD'].map((form) => 'café'.normalize(form))
  const using = (declared, used) => compile(`places: { ${declared}: 1 }`, `final: tokens["${used}"] == 1`)
  for (const name of [composed, decomposed]) {
    t.ok(using(name, name).final.holds([1]))
    t.throws(() => compile(`places: { ${name}: 1 }`, `final: tokens.${name} == 1`), /:3: .*as tokens\["café"\]/)
  }
  t.throws(() => using(composed, decomposed), /:3: .*accents encoded differently/)
  t.throws(() => compile(`places: { ${composed}: 1, ${decomposed}: 1 }`), /:2: .*appears twice, with its accents/)
})

t.test('$schema is no part of the definition', async (t) => {
  t.equal(prepare('{ "$schema": "protocol.json", "protocol": "p" }'), prepare('protocol: p'))
})
