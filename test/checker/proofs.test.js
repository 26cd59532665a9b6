import assert from 'node:assert/strict'
import t from 'tap'
import { Prng } from '#chaos/random.js'
import { readModelFile } from '#src/cli/model-file.js'
import { sizeOf } from '#src/petri/proof/formula.js'
import { checkProtocol } from '#src/spec/check/check.js'
import { checkForAll } from '#src/spec/check/for-all.js'
import { Analysis } from '#src/spec/check/proof/analysis.js'
import { linearModelOfProtocol } from '#src/spec/check/proof/linear-model.js'
import { protocolModel } from '#src/spec/check/protocol-model.js'
import { replay } from '#src/spec/check/trace.js'
import { compileDefinition } from '#src/spec/definition.js'
import { guardedProtocol } from '../support/guarded-protocol.js'
import { forSeeds } from '../support/random-protocol.js'

const compile = (protocol) => compileDefinition(JSON.stringify({ protocol: 'p', ...protocol }))
/** With one state allowed, the search settles nothing. */
const WITHOUT_SEARCH = { states: 1, proofWork: 50_000_000 }
const prove = (protocol) => checkProtocol(compile(protocol), WITHOUT_SEARCH)
const forAll = (protocol, ...params) => checkForAll(compile(protocol), params, { states: 1000, proofWork: 1e8 })
const deadIn = ({ findings }) => findings.flatMap(({ kind, names }) => (kind === 'dead-action' ? names : []))
const faultsIn = ({ findings }) => findings.filter(({ kind }) => kind !== 'dead-action')
const POOL = { params: { n: 1000 }, places: { pool: 'n' } }

t.test('proofs and walks never disagree with a full search, and decide nearly all claims', async (t) => {
  const counts = { proved: 0, broken: 0, undecided: 0 }
  forSeeds(100, (seed) => {
    const protocol = compile(guardedProtocol(new Prng(seed)))
    const searched = checkProtocol(protocol, { states: 20_000 })
    if (!searched.complete) return
    const [linear, model] = [linearModelOfProtocol(protocol, 'assumed'), protocolModel(protocol, 'assumed')]
    const analysis = new Analysis(linear, model, { work: 1_500_000, states: searched.states, skipped: [] })
    const { proved, finder } = analysis
    for (const claim of proved) assert.ok(searched.proved.includes(claim), `${claim} is proved, but false`)
    for (const [claim, path] of finder.paths) {
      assert.ok(!searched.proved.includes(claim), `${claim} is broken, but true`)
      replay(linear.model, path, 10)
    }
    for (const { name } of analysis.examine(model.actions).dead) assert.ok(deadIn(searched).includes(name), name)
    counts.proved += proved.length
    counts.broken += finder.paths.size
    counts.undecided +=
      new Set(['deadlock', ...protocol.definition.invariants]).size - proved.length - finder.paths.size
  })
  t.comment(JSON.stringify(counts))
  t.ok(Math.min(counts.proved, counts.broken) > 2 * counts.undecided, JSON.stringify(counts))
})

t.test('a check for all values never disagrees with a full search of the first few', async (t) => {
  const verdicts = new Set()
  forSeeds(40, (seed) => {
    const protocol = guardedProtocol(new Prng(seed))
    const report = checkForAll(compile(protocol), ['size'], { states: 5000, proofWork: 3_000_000 })
    const failsAt = report.forAll.failsAt?.size ?? Infinity
    verdicts.add(failsAt === Infinity ? report.undecided.length === 0 : Math.min(failsAt, 2))
    for (let size = 1; size <= 5; size++) {
      const searched = checkProtocol(compile({ ...protocol, params: { size } }), { states: 5000 })
      if (!searched.complete) continue
      for (const claim of report.proved) assert.ok(searched.proved.includes(claim), `${claim} with ${size}`)
      if (size <= failsAt) assert.equal(faultsIn(searched).length > 0, size === failsAt, `the faults with ${size}`)
    }
  })
  for (const verdict of [true, 1, 2]) t.ok(verdicts.has(verdict))
})

t.test('four actions on a pool of a billion permits are proved', async (t) => {
  const actions = { a: { hold: 'pool' }, b: { hold: { pool: 2 } }, c: { hold: { pool: 3 } }, d: { hold: 'pool' } }
  const invariants = ['running.a + 2 * running.b + 3 * running.c + running.d <= params.n']
  const report = prove({ ...POOL, params: { n: 1e9 }, actions, invariants })
  t.has(report, { proved: ['deadlock', ...invariants], bounded: true, complete: false, deadlock: false })
  t.same([report.undecided, report.findings, report.notes], [[], [], []])
})

t.test('each method proves something that the state equation alone cannot', async (t) => {
  const step = (take, give, rest) => ({ take, give, instant: true, ...rest })
  const cases = {
    'whole numbers': {
      places: { a: 1001, b: 0 },
      actions: { there: step({ a: 2 }, { b: 2 }), back: step({ b: 2 }, { a: 2 }) },
      invariants: ['tokens.a >= 1'],
    },
    'a trap': {
      places: { a: 1000, b: 0 },
      actions: { there: step({ a: 2 }, { a: 1, b: 1 }), back: step('b', 'a') },
      invariants: ['tokens.a >= 1'],
    },
    'induction over a guard that the invariant does not mention': {
      places: { a: 1000, b: 0 },
      actions: { there: { hold: 'a', when: 'running.there < 500' } },
      invariants: ['tokens.a >= 500'],
    },
    'induction over a counter without a limit': {
      places: { seats: 1000 },
      actions: { read: { when: 'running.read < tokens.seats' } },
      invariants: ['running.read <= tokens.seats'],
    },
    'participants who have yet to enrol': {
      roles: { member: {} },
      places: { seats: 1000 },
      actions: { sit: { role: 'member', hold: 'seats', when: 'count.member >= 20' } },
    },
  }
  for (const [name, protocol] of Object.entries(cases))
    t.same(prove(protocol).proved, ['deadlock', ...(protocol.invariants ?? [])], name)
})

t.test('a guided walk finds a fault that lies deep, and an action that never starts is reported', async (t) => {
  const actions = { a: { hold: 'pool' }, b: { hold: 'pool' }, c: { hold: 'pool' } }
  const [broken] = prove({ ...POOL, actions, invariants: ['running.a != 600 || running.b != 399'] }).findings
  t.has(broken, { kind: 'invariant', marking: { 'running.a': 600, 'running.b': 399 } })
  t.same(deadIn(prove({ ...POOL, actions: { ...actions, all: { hold: { pool: 1001 } } } })), ['all'])
  t.same(prove({ ...POOL, actions: { ...actions, last: { hold: 'pool', when: 'running.a == 999' } } }).notes, [])
})

t.test('a claim that is not linear stays undecided', async (t) => {
  const invariants = ['running.a * tokens.pool <= 250000']
  t.has(prove({ ...POOL, actions: { a: { hold: 'pool' } }, invariants }), {
    proved: ['deadlock'],
    undecided: invariants,
  })
})

t.test('a trace with a step that the firing rule refuses is never shown', async (t) => {
  const model = protocolModel(compile({ places: { x: 1 }, actions: { a: { hold: 'x' } } }), 'assumed')
  t.throws(() => replay(model, [0, 0], 10), /each step of a trace is enabled/)
})

t.test('for all values: a proof, the smallest failing value, or no answer', async (t) => {
  const { protocol: deploys } = await readModelFile('examples/deploys.yaml')
  const report = checkForAll(deploys, ['parallel'], { states: 1000, proofWork: 1e8 })
  t.same([report.proved, report.undecided, report.bounded], [['deadlock', ...deploys.definition.invariants], [], true])
  const actions = { a: { hold: 'pool' }, b: { hold: 'pool' } }
  const late = forAll({ ...POOL, actions, invariants: ['running.a < 5000'] }, 'n')
  t.has(late, {
    forAll: { failsAt: { n: 5000 } },
    proved: ['deadlock'],
    findings: [{ marking: { 'running.a': 5000 } }],
  })
  const pairs = { params: { n: 1 }, places: { a: 'n', b: 0 } }
  const moves = { there: { take: 'a', give: 'b' }, back: { take: 'b', give: 'a', unless: { b: 40 } } }
  t.has(forAll({ ...pairs, actions: moves }, 'n'), { forAll: { failsAt: { n: 40 } }, deadlock: true })
  const two = { params: { n: 1, m: 1 }, places: { pool: 'n' }, actions, invariants: ['running.a <= params.m + 2'] }
  t.same(forAll(two, 'n', 'm').forAll.failsAt, { n: 4, m: 1 })
  const invariants = ['running.a * running.b <= params.n * params.n']
  t.has(forAll({ ...POOL, actions: { a: actions.a, b: actions.b }, invariants }, 'n'), { undecided: invariants })
  t.throws(() => forAll({ ...POOL, actions }, 'm'), /unknown param "m"/)
})

t.test('a net that is clearly too large to count is not searched again after its proof', async (t) => {
  const actions = {
    use: { take: 'free', give: 'dirty' },
    clean: { take: 'dirty', give: 'free' },
    batch: { hold: { free: 10 } },
  }
  const check = (free) =>
    checkProtocol(compile({ places: { free, dirty: 0 }, actions }), { states: 5e6, proofWork: 1e9 })
  t.has(check(1000), { states: 100_000, complete: false, proved: ['deadlock'] })
  const { states, complete } = check(65)
  t.ok(complete && states > 100_000, 'a smaller one is still counted')
})

t.test('the formulas of many nested conditionals stay small', async (t) => {
  let when = 'tokens.p > 0'
  for (let level = 0; level < 11; level++) when = `(${when}) ? tokens.p > ${level} : tokens.p < 5`
  const actions = Object.fromEntries(Array.from({ length: 30 }, (_, at) => [`a${at}`, { hold: 'p', when }]))
  const { net } = linearModelOfProtocol(compile({ places: { p: 9 }, actions }), 'assumed')
  t.ok(net.transitions.reduce((sum, { may }) => sum + sizeOf(may), 0) <= 50_000)
})
