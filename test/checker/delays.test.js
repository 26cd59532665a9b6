import t from 'tap'
import { checkProtocol } from '#src/spec/check/check.js'
import { DefinitionChecker } from '#src/spec/check/definition-checker.js'
import { summarizeFinding } from '#src/spec/check/describe.js'
import { compileDefinition, prepareDefinition } from '#src/spec/definition.js'
import { RECIPES } from '#src/spec/recipes.js'

const textOf = (protocol) => JSON.stringify({ protocol: 'delays', ...protocol })
const check = (protocol) =>
  checkProtocol(compileDefinition(prepareDefinition({ text: textOf(protocol) })), { states: 30_000 })

function isSound(t, protocol, expected) {
  const report = check(protocol)
  t.same([...report.findings, ...report.warnings].map(summarizeFinding), [])
  t.has(report, { complete: true, bounded: true, deadlock: false, ...expected })
}

const call = { spend: 'slots', per: '1s' }

t.test('an empty rate is no deadlock, and any number of its grants may run', async (t) => {
  isSound(t, { places: { slots: 3 }, actions: { call } }, { states: 4, maxTokens: 3, kinds: { call: 'conflicting' } })
  isSound(t, { places: { slots: 3 }, actions: { call: { ...call, instant: true } } }, { states: 4 })
  isSound(t, { places: { slots: 4 }, actions: { call }, together: [{ call: 2 }] }, { states: 5 })
  isSound(t, RECIPES.rate, { states: 4 })
})

t.test('spending does not limit how many run at once', async (t) => {
  const { findings } = check({ places: { slots: 1 }, actions: { call }, invariants: ['running.call <= 1'] })
  t.same(findings.map(summarizeFinding), [
    'broken invariant: running.call <= 1, after: call starts, slots comes back, call starts',
  ])
  const grouped = { places: { slots: 2 }, actions: { call }, together: [{ call: 2 }] }
  const report = check({ ...grouped, invariants: ['running.call + tokens.slots >= tokens.slots'] })
  t.same([report.findings, report.stopped], [[], 'cutoff'])
})

t.test('a cooling token is neither in its place nor held', async (t) => {
  const use = { hold: 'line', cooldown: '1s' }
  const protocol = { places: { line: 1 }, actions: { use } }
  isSound(t, { ...protocol, invariants: ['tokens.line + running.use <= 1'] }, { states: 3 })
  isSound(t, { ...protocol, actions: { use: { ...use, instant: true } } }, { states: 2 })
  const [finding] = check({ ...protocol, invariants: ['tokens.line + running.use == 1'] }).findings
  t.same(finding.marking, { 'returning.line': 1 })
  t.same(finding.trace.at(-1).changes, { 'running.use': [1, 0], 'returning.line': [0, 1] })
})

t.test('the tokens of one run come back together', async (t) => {
  const places = { requests: 20, words: 20_000 }
  const actions = { ask: { spend: { requests: 1, words: 1000 }, per: '1m' } }
  isSound(t, { places, actions, invariants: ['tokens.words == 1000 * tokens.requests'] }, { states: 21 })
})

t.test('real faults are found beside a large rate', async (t) => {
  const once = { spend: { slots: 500 }, per: '1s', take: 'ticket', instant: true }
  const [deadlock] = check({ places: { slots: 20_000, ticket: 1 }, actions: { once } }).findings
  t.match(summarizeFinding(deadlock), /^deadlock, after: once fires, 500 × slots comes back /)
  t.same(deadlock.marking, { slots: 20_000 })
  const growing = check({ places: { slots: 20_000, done: 0 }, actions: { call: { ...call, give: 'done' } } })
  t.match(growing.findings, [{ kind: 'unbounded', names: ['done'] }])
  const greedy = check({ places: { slots: 2 }, actions: { call, big: { spend: { slots: 3 }, per: '1s' } } })
  t.match(greedy.findings, [{ kind: 'dead-action', names: ['big'] }])
})

t.test('the check at creation accepts a rate with more states than it explores', async (t) => {
  isSound(t, { places: { slots: 20_000 }, actions: { call } }, { states: 20_001 })
  const actions = { call: { ...call, hold: 'lines', cooldown: '1s', kind: 'conflicting' } }
  const text = textOf({ places: { slots: 20_000, lines: 10 }, actions })
  t.equal(new DefinitionChecker().prepare({ text }), prepareDefinition({ text }))
})
