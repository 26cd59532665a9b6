import t from 'tap'
import { checkProtocol } from '#src/spec/check/check.js'
import { DefinitionChecker } from '#src/spec/check/definition-checker.js'
import { thresholdsOf } from '#src/spec/check/thresholds.js'
import { compileDefinition, prepareDefinition } from '#src/spec/definition.js'
import { RECIPES } from '#src/spec/recipes.js'
import { reachableMarkings } from '../support/reachable.js'

const textOf = (protocol) => JSON.stringify({ protocol: 'p', ...protocol })
const compile = (protocol) => compileDefinition(prepareDefinition({ text: textOf(protocol) }))
const check = (protocol) => checkProtocol(compile(protocol), { states: 20_000 })
const kindsOf = (findings) => findings.map(({ kind }) => kind)
const eventsOf = (trace) => trace.map(({ event, name }) => `${event} ${name}`)
const isClean = (t, protocol, name) => {
  const { findings, warnings, complete } = check(protocol)
  t.strictSame({ findings, warnings, complete }, { findings: [], warnings: [], complete: true }, name)
}

t.test('the recipes are clean, readers without a limit included', async (t) => {
  for (const [name, recipe] of Object.entries(RECIPES)) isClean(t, recipe, name)
  const [breach] = check({ ...RECIPES.rwLock, invariants: 'running.read <= 20' }).findings
  t.same(eventsOf(breach.trace), Array(21).fill('start read'))
})

t.test('an abort can strand a group, unless it counts as a finish', async (t) => {
  const pair = (onAbort) => ({
    places: { l: 1, r: 1, done: 0 },
    actions: { b: { take: 'l', give: 'done', onAbort }, c: { take: 'r', give: 'done', onAbort } },
    together: [['b', 'c']],
    final: 'tokens.done == 2',
  })
  t.same(eventsOf(check(pair('rollback')).findings[0].trace), ['start b + c', 'finish b', 'abort c'])
  t.same(eventsOf(check(pair('park')).findings[0].trace), ['start b + c', 'finish b', 'resolve c'])
  isClean(t, pair('finish'))
  const reachable = reachableMarkings(compile(pair('finish')))
  // Places are in the order of their names: done, l, r.
  t.ok(reachable.includes([1, 0, 1, 0, 0]), 'an operator may roll back all the same')
  t.notOk(reachable.includes([2, 0, 1, 0, 0]))
})

t.test('a self-loop does not hide a deadlock', async (t) => {
  const report = check({ places: { a: 1 }, actions: { eat: { take: 'a' }, chat: {} } })
  t.match(report, { deadlock: true, states: 3, kinds: { eat: 'conflicting', chat: 'local' } })
  t.same(report.findings[0].blocked, { eat: 'needs 1 in "a", which has 0', chat: 'changes nothing' })
})

t.test('unbounded places, dead actions and actions that are lost for good', async (t) => {
  const counter = check({ places: { total: 0 }, actions: { add: { give: 'total', when: 'tokens.total < 3' } } })
  t.match(counter, { bounded: false, findings: [{ kind: 'deadlock' }, { kind: 'unbounded', names: ['running.add'] }] })
  t.match(check({ places: { n: 0 }, actions: { add: { give: 'n' } } }).findings, [{ names: ['n'] }])
  const lock = { places: { a: 1, once: 1 }, actions: { use: { hold: 'a' } } }
  const dead = check({ ...lock, actions: { ...lock.actions, big: { hold: { a: 2 } } } })
  t.match(dead.findings, [{ names: ['big'], message: /never holds more than 1/ }])
  const setup = { ...lock, actions: { ...lock.actions, setup: { take: 'once' } } }
  t.match(check(setup).warnings, [{ kind: 'never-again', names: ['setup'] }])
  isClean(t, { ...setup, final: 'tokens.once == 0' })
  const barrier = { roles: { r: { max: 2 } }, actions: { cross: {} }, together: [{ cross: 3 }] }
  t.match(check(barrier).findings.at(-1), { kind: 'dead-action', message: /more participants/ })
})

t.test('counts vary where they are read', async (t) => {
  const game = (player, when, invariants) => ({
    roles: { player },
    places: { table: 1 },
    actions: { play: { role: 'player', hold: 'table', when } },
    invariants,
  })
  isClean(t, game({ max: 4 }, 'count.player >= 3'), 'willing players end the wait')
  isClean(t, game({}, 'count.player >= 30'), 'with no max')
  isClean(t, game({ max: 2 }, undefined, 'running.play == 0 || count.player > 0'), 'grants go with their role')
  isClean(t, game({ max: 9, enroll: 'count.player < 2' }, undefined, 'count.player <= 2'), 'an enroll rule')
  t.same(kindsOf(check(game({ max: 2 }, 'count.player >= 3')).findings), ['deadlock', 'dead-action'])
  t.same(eventsOf(check(game({ min: 1, max: 3 }, undefined, 'count.player < 3')).findings[0].trace).length, 2)
  const belowMin = check(game({ min: 2, max: 3 }, undefined, 'count.player >= 2'))
  t.same([kindsOf(belowMin.findings), kindsOf(belowMin.warnings)], [[], ['invariant']])
  const open = check(game({}, 'count.player > tokens.table + 50'))
  t.same([open.findings, open.stopped, open.complete], [[], 'cutoff', false])
})

t.test('a threshold is known only for comparisons with constants', async (t) => {
  const of = (text) => thresholdsOf([text], { n: 4 }).get('running.a')
  t.same(['running.a == 0', '2 * running["a"] + tokens.x.y <= params.n + 1', 'running.a in [1, 7]'].map(of), [1, 6, 8])
  for (const text of ['running.a % 2 == 0', 'running.a - tokens.x < 1', 'running.a < 2 || running.a < tokens.x']) {
    t.equal(of(text), Infinity, text)
  }
})

t.test('admission refuses findings unless forced, and wrong kinds always', async (t) => {
  const admission = new DefinitionChecker()
  const text = 'protocol: p\nplaces: { a: 1 }\nactions:\n  eat:\n    take: a\n'
  const message = /deadlock, after: eat starts, eat finishes.*--force/
  t.throws(() => admission.prepare({ text }), { code: 'INVALID', message })
  t.equal(admission.prepare({ text, force: true }), prepareDefinition({ text }))
  t.throws(() => admission.prepare({ text }), { message })
  const claim = { text: `${text}    kind: local\n`, file: 'p.yaml', force: true }
  t.throws(() => admission.prepare(claim), { message: /^p.yaml:6: actions.eat.kind: .*not local but conflicting/ })
  const large = textOf({ places: { a: 1e9 }, actions: { use: { hold: 'a', kind: 'conflicting' } } })
  t.equal(admission.prepare({ text: large }), prepareDefinition({ text: large }), 'reaching the bound is no finding')
})
