import assert from 'node:assert/strict'
import t from 'tap'
import { readFileSync } from 'node:fs'
import { Prng } from '#chaos/random.js'
import { fire, isEnabled } from '#src/petri/net.js'
import { checkProtocol } from '#src/spec/check/check.js'
import { DefinitionChecker } from '#src/spec/check/definition-checker.js'
import { compileDefinition, prepareDefinition } from '#src/spec/definition.js'
import { guardedProtocol } from '../support/guarded-protocol.js'
import { forSeeds } from '../support/random-protocol.js'

const checker = new DefinitionChecker()
const textOf = (protocol) => JSON.stringify({ protocol: 'p', ...protocol })
const definitionOf = (protocol) => prepareDefinition({ text: textOf(protocol) })

/** A session whose marking is the initial one, apart from the given counts. */
function sessionOf(protocol, counts = {}, returning = []) {
  const { definition, net } = compileDefinition(definitionOf(protocol))
  const marking = net.places.map((place, at) => counts[place] ?? net.initial[at])
  return { protocol: definition, overrides: {}, marking, returning, earlier: [] }
}
const set = (session, params, force) => checker.checkChange(session, { type: 'set', session: 's', params, force })
const update = (session, protocol, force) =>
  checker.checkChange(session, { type: 'update-session', session: 's', definition: definitionOf(protocol), force })
const passes = (t, { refusal, warnings }, why) => t.strictSame([refusal, warnings], [undefined, []], why)

const DEPLOYS = {
  params: { parallel: 3 },
  places: { slots: 'parallel' },
  actions: { deploy: { hold: 'slots' } },
  invariants: ['running.deploy <= params.parallel', 'running.deploy <= 5'],
}
/** Each party takes two forks, one at a time, so as many parties as forks can deadlock. */
const FORKS = {
  params: { seats: 1, forks: 2, note: 1 },
  places: { seats: 'seats', forks: 'forks', half: 0 },
  actions: {
    first: { take: ['seats', 'forks'], give: 'half', instant: true },
    second: { take: ['half', 'forks'], give: { seats: 1, forks: 2 } },
  },
}

t.test('a change that leads to a fault is refused with a trace, unless it is forced', async (t) => {
  t.match(set(sessionOf(FORKS), { seats: 2 }).refusal, /deadlock, after: first fires, first fires.*--force/)
  t.match(set(sessionOf(FORKS), { forks: 1 }).refusal, /deadlock, after: first fires /)
  const busy = sessionOf(DEPLOYS, { slots: 0, 'running.deploy': 3 })
  t.match(
    set(busy, { parallel: 6 }).refusal,
    /running.deploy <= 5, after: deploy starts, deploy starts, deploy starts\./,
  )
  const forced = set(busy, { parallel: 6 }, true)
  t.equal(forced.refusal, undefined)
  t.match(forced.warnings, [/^broken invariant/])
  passes(t, set(busy, { parallel: 5 }))
})

t.test('a limit may shrink below its use or to zero, and a switch may stop everything', async (t) => {
  const guarded = {
    ...DEPLOYS,
    places: { slots: 9 },
    actions: { deploy: { hold: 'slots', when: 'running.deploy < params.parallel' } },
  }
  const buffer = {
    params: { size: 4, readers: 1 },
    places: { free: 'size', full: 0, readers: 'readers' },
    actions: { put: { take: 'free', give: 'full' }, get: { take: 'full', give: 'free', hold: 'readers' } },
    invariants: 'tokens.full <= params.size',
  }
  for (const limit of [0, 1, 2]) {
    passes(t, set(sessionOf(DEPLOYS, { slots: 0, 'running.deploy': 3 }), { parallel: limit }), 'tokens')
    passes(t, set(sessionOf(guarded, { slots: 6, 'running.deploy': 3 }), { parallel: limit }), 'a guard')
    passes(t, set(sessionOf(buffer, { free: 0, full: 1, 'running.put': 3 }), { size: limit }), 'a buffer')
  }
  passes(t, set(sessionOf(buffer), { readers: 0 }), 'the writers go on until the buffer is full')
  const gate = { params: { open: true }, places: { a: 1 }, actions: { go: { hold: 'a', when: 'params.open' } } }
  passes(t, set(sessionOf(gate), { open: false }))
  const rate = { params: { limit: 9 }, places: { a: 'limit' }, actions: { call: { spend: { a: 2 }, per: '1s' } } }
  for (const limit of [0, 2, 20]) passes(t, set(sessionOf(rate, { a: 1 }, [['a', 8]]), { limit }), 'a rate')
  t.equal(update(sessionOf(DEPLOYS), { ...DEPLOYS, places: { slots: 0 } }).refusal, undefined, 'an edit')
})

t.test('an invariant that does not recover, or that a new start breaks again, is a fault', async (t) => {
  const least = { ...DEPLOYS, invariants: 'tokens.slots + running.deploy >= 2' }
  t.match(set(sessionOf(least, { slots: 0, 'running.deploy': 3 }), { parallel: 1 }).refusal, /broken invariant/)
  const apart = { ...DEPLOYS, places: { slots: 3 } }
  t.match(set(sessionOf(apart, { slots: 0, 'running.deploy': 3 }), { parallel: 1 }).refusal, /broken invariant/)
  const jobs = {
    ...apart,
    places: { slots: 6 },
    actions: { deploy: { take: 'slots', onAbort: 'finish' } },
    final: 'true',
  }
  t.match(
    set(sessionOf(jobs, { slots: 1, 'running.deploy': 2 }), { parallel: 1 }).refusal,
    /after: deploy finishes, deploy starts\./,
  )
})

t.test('a fault that the session has already does not count, even behind a pause', async (t) => {
  const faulty = sessionOf({ ...FORKS, params: { ...FORKS.params, seats: 2 } })
  const { refusal, warnings } = set(faulty, { note: 2 })
  t.equal(refusal, undefined)
  t.match(warnings, [/^with or without the change: deadlock/])
  t.equal(set(set(faulty, { seats: 0 }).session, { seats: 2 }).refusal, undefined)
  const paused = set(sessionOf(FORKS), { seats: 0 }).session
  t.match(set(paused, { seats: 2 }).refusal, /deadlock/)
  t.match(update(paused, { ...FORKS, params: { seats: 2, forks: 2 } }).refusal, /in a new session: deadlock/)
  passes(t, update(paused, { ...FORKS, patience: '1s' }))
})

t.test('the verdict on an edit depends on the marking, and running grants end by their old rules', async (t) => {
  const one = { places: { old: 1 }, actions: { deploy: { hold: 'old' } }, invariants: 'running.deploy <= 1' }
  const moved = { ...one, places: { old: 1, fresh: 1 }, actions: { deploy: { hold: 'fresh' } } }
  passes(t, update(sessionOf(one), moved))
  const running = sessionOf(one, { old: 0, 'running.deploy': 1 })
  t.match(update(running, moved).refusal, /running.deploy <= 1, after: deploy starts\./)
  const cycle = (via) => ({
    places: { a: 1, b: 0, c: 0 },
    actions: { out: { take: 'a', give: via }, back: { take: via, give: 'a' } },
  })
  passes(t, update(sessionOf(cycle('b')), cycle('c')))
  t.match(
    update(sessionOf(cycle('b'), { a: 0, 'running.out': 1 }), cycle('c')).refusal,
    /deadlock, after: out \(under its old rules\) finishes/,
  )
  const growing = { ...one, places: { old: 1, log: 0 }, actions: { deploy: { hold: 'old', give: 'log' } } }
  t.match(update(sessionOf(one), growing).refusal, /unbounded/)
  t.equal(update(sessionOf(growing), { ...growing, patience: '1s' }).refusal, undefined)
  t.match(update(undefined, growing).refusal, /the protocol fails its check: unbounded/)
})

t.test('counts outside the range of the model are no obstacle', async (t) => {
  const readers = {
    params: { n: 1 },
    roles: { reader: { min: 2 } },
    places: { lock: 'n' },
    actions: { read: { need: 'lock', when: 'count.reader >= 2' }, write: { hold: 'lock', when: 'running.read == 0' } },
  }
  for (const count of [0, 5000])
    passes(t, set(sessionOf(readers, { 'count.reader': count, 'running.read': count }), { n: 2 }))
})

t.test('a large session is decided by proofs and walks', async (t) => {
  const actions = Object.fromEntries(['a', 'b', 'c', 'd'].map((name) => [name, { hold: 'slots' }]))
  const invariants = ['running.a + running.b <= params.n', 'running.a + running.b + running.c + running.d <= 1000']
  const busy = sessionOf(
    { params: { n: 500 }, places: { slots: 'n' }, actions, invariants },
    { slots: 100, 'running.a': 400 },
  )
  passes(t, set(busy, { n: 1000 }))
  t.match(set(busy, { n: 1001 }).refusal, /broken invariant.*<= 1000/)
  const text = readFileSync('examples/deploys.yaml', 'utf8')
  passes(t, set(sessionOf(JSON.parse(prepareDefinition({ text }))), { parallel: 100_000 }), 'by induction')
  for (const n of [0, 300]) t.equal(set(busy, { n }).refusal, undefined)
})

t.test('creation gives warnings, and says what it could not decide', async (t) => {
  const warningsOf = (protocol, force) => checker.prepareProtocol({ text: textOf(protocol), force }).warnings
  t.strictSame(warningsOf(DEPLOYS), [])
  const once = { places: { a: 1, b: 0 }, actions: { open: { take: 'a', give: 'b' }, use: { hold: 'b' } } }
  t.match(warningsOf(once), [/^"open" can never start again, after: open starts/])
  t.match(warningsOf({ places: { a: 1 }, actions: { eat: { take: 'a' } } }, true), [/^deadlock/])
  const odd = { places: { a: 1e9 }, actions: { use: { hold: { a: 2 } } }, invariants: 'tokens.a % 2 == 0' }
  t.strictSame(warningsOf(odd), ['not decided within the bound: whether tokens.a % 2 == 0 holds'])
})

t.test('on random protocols, growth is refused only for a fault that the full search finds too', async (t) => {
  let refusals = 0
  forSeeds(40, (seed) => {
    const prng = new Prng(seed)
    const protocol = guardedProtocol(prng)
    const session = sessionOf(protocol)
    const params = { size: protocol.params.size + 1 }
    const faultsOf = (given) => {
      const report = checkProtocol(compileDefinition(definitionOf({ ...protocol, params: given })), { states: 5000 })
      return report.complete ? report.findings.filter(({ kind }) => kind !== 'dead-action').length : undefined
    }
    const [before, after] = [faultsOf(protocol.params), faultsOf(params)]
    const { refusal } = set(session, params)
    if (after === 0) assert.equal(refusal, undefined)
    if (refusal) refusals++
    if (before === 0 && after > 0 && protocol.invariants.length === 0) assert.match(refusal, /deadlock/)
    // Any change gets a verdict from any marking, in which some actions are running.
    const { actions } = compileDefinition(definitionOf(protocol))
    for (const { start, instant, spend } of actions.values())
      if (!instant && !spend && isEnabled(start, session.marking)) fire(start, session.marking)
    for (const size of [0, 1]) assert.ok(set(session, { size }, true).session)
    assert.ok(update(session, { ...protocol, actions: { ...protocol.actions, c: { hold: 'p' } } }, true).session)
  })
  t.ok(refusals > 0)
})
