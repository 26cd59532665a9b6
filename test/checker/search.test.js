import { deepEqual, equal, ok } from 'node:assert/strict'
import fc from 'fast-check'
import t from 'tap'
import { fire, isEnabled, negate, sumArcs } from '#src/petri/net.js'
import { SearchBudget } from '#src/petri/search/budget.js'
import { explore } from '#src/petri/search/explore.js'
import { StateGraph } from '#src/petri/search/state-graph.js'
import { terminalComponents } from '#src/petri/search/terminal-components.js'
import { checkNet } from '#src/spec/check/check.js'

const MAX_STATES = 150

const after = (transition, marking) => {
  const next = [...marking]
  fire(transition, next)
  return next
}

const arcsOf = (weights = {}) => Object.entries(weights).map(([place, weight]) => ({ place: Number(place), weight }))

function netOf(initial, rules) {
  const transitions = rules.map(({ take, give, below, guard }, at) => ({
    name: `t${at}`,
    atLeast: arcsOf(take),
    below: arcsOf(below),
    guard,
    effect: sumArcs(negate(arcsOf(take)), arcsOf(give)),
  }))
  return { name: 'net', places: initial.map((_, place) => `p${place}`), initial, transitions, finals: [] }
}

/** Each place has its own unit, so that a few steps take counts across every width. */
const nets = fc
  .array(fc.constantFrom(1, 1, 1, 7, 2 ** 31 - 1, 2 ** 40 + 1), { minLength: 2, maxLength: 6 })
  .chain((units) => {
    const place = fc.nat(units.length - 1)
    const arcs = (minLength, maxLength, most) =>
      fc
        .array(fc.tuple(place, fc.integer({ min: 1, max: most })), { minLength, maxLength })
        .map((pairs) => Object.fromEntries(pairs.map(([at, weight]) => [at, weight * units[at]])))
    const guard = fc
      .tuple(place, place)
      .map(([a, b]) => ({ text: '', reads: [a, b], holds: (m) => (m[a] + m[b]) % 3 > 0 }))
    const rule = fc.record({
      take: arcs(1, 2, 2),
      give: arcs(1, 2, 2),
      below: arcs(0, 1, 4),
      guard: fc.oneof(fc.constant(undefined), fc.constant(undefined), guard),
    })
    // Random arcs alone seldom make a cycle.
    const rules = fc
      .array(fc.tuple(rule, fc.boolean()), { minLength: 2, maxLength: 6 })
      .map((pairs) => pairs.flatMap(([each, undo]) => (undo ? [each, { take: each.give, give: each.take }] : [each])))
    const initial = fc.tuple(...units.map((unit) => fc.nat(5).map((tokens) => tokens * unit)))
    return fc.tuple(initial, rules).map((parts) => netOf(...parts))
  })

function naiveSearch({ initial, transitions }) {
  const states = new Map([[String(initial), { marking: initial, depth: 0 }]])
  for (const state of states.values()) {
    if (states.size > MAX_STATES) return undefined
    const next = transitions.filter((each) => isEnabled(each, state.marking)).map((each) => after(each, state.marking))
    state.next = next.map(String)
    for (const marking of next) {
      if (!states.has(String(marking))) states.set(String(marking), { marking, depth: state.depth + 1 })
    }
  }
  return states
}

function naiveTerminals(states) {
  const reach = new Map([...states.keys()].map((key) => [key, new Set([key])]))
  for (const seen of reach.values()) for (const key of seen) for (const next of states.get(key).next) seen.add(next)
  const closed = [...reach].filter(([key, seen]) => [...seen].every((other) => reach.get(other).has(key)))
  if (closed.length === states.size) return []
  return [...new Set(closed.map(([, seen]) => [...seen].sort().join(' ')))].sort()
}

function naiveKind(transition, { transitions }, states) {
  const allowed = [...states.values()].map(({ marking }) => marking).filter((m) => isEnabled(transition, m))
  const disables = (other, m) => other !== transition && isEnabled(other, m) && !isEnabled(transition, after(other, m))
  if (allowed.some((marking) => transitions.some((other) => disables(other, marking)))) return 'conflicting'
  return allowed.length < states.size ? 'triggered' : 'local'
}

t.test('the packed search agrees with a naive one on random nets', async (t) => {
  const seen = { finite: 0, pumps: 0, cycles: 0 }
  const agrees = (net) => {
    const states = naiveSearch(net)
    const graph = new StateGraph(net, new SearchBudget({ states: MAX_STATES }))
    const exploration = explore(graph)
    for (const { from, to, places } of exploration.pumps) {
      const round = graph.pathTo(to).slice(graph.pathTo(from).length)
      const marking = graph.markingOf(from)
      for (const transition of Array(20)
        .fill(round)
        .flat()
        .map((state) => net.transitions[graph.transitionTo(state)])) {
        ok(isEnabled(transition, marking))
        fire(transition, marking)
      }
      ok(places.every((place) => marking[place] > graph.markingOf(to)[place]))
      seen.pumps++
    }
    equal(exploration.stop === undefined, states !== undefined)
    if (!states) return
    const keyOf = (state) => String(graph.markingOf(state))
    const depths = Array.from({ length: graph.store.size }, (_, state) => [keyOf(state), graph.pathTo(state).length])
    deepEqual(new Map(depths), new Map([...states].map(([key, { depth }]) => [key, depth])))
    const terminals = Array.from(terminalComponents(graph, exploration), (part) =>
      [...part].map(keyOf).sort().join(' '),
    )
    deepEqual(terminals.sort(), naiveTerminals(states))
    const { edges, deadlock, kinds } = checkNet(net, { states: MAX_STATES })
    equal(edges, [...states.values()].flatMap(({ next }) => next).length)
    equal(
      deadlock,
      [...states.values()].some(({ next }) => next.length === 0),
    )
    deepEqual(
      Object.values(kinds),
      net.transitions.map((transition) => naiveKind(transition, net, states)),
    )
    seen.finite++
    if (terminals.some((part) => part.includes(' '))) seen.cycles++
  }
  fc.assert(fc.property(nets, agrees), { seed: 1, numRuns: 1500 })
  t.ok(
    Object.values(seen).every((count) => count >= 20),
    `every case came up: ${JSON.stringify(seen)}`,
  )
})

t.test('growth that an inhibitor reads proves nothing', async (t) => {
  const report = checkNet(netOf([0], [{ give: { 0: 1 }, below: { 0: 1000 } }]), { states: 5000 })
  t.match(report, { bounded: true, states: 1001, maxTokens: 1000 })
})

t.test('a deep net takes work in proportion, and a pump at its far end is found', async (t) => {
  const depth = 100_000
  const countdown = { take: { 0: 1 }, give: { 1: 2 } }
  const limits = { states: 1_000_000, work: 400 * depth, traceSteps: 4 }
  t.match(checkNet(netOf([depth, 0], [countdown]), limits), { complete: true, states: depth + 1 })
  const pump = { take: { 1: 2 * depth }, give: { 1: 2 * depth, 2: 1 } }
  const [finding] = checkNet(netOf([depth, 0, 0], [countdown, pump]), limits).findings
  t.match(finding, { kind: 'unbounded', names: ['p2'], repeat: [{ name: 't1' }] })
  t.same(finding.trace[2], { event: 'omitted', steps: depth - 4 })
})

t.test('a ring of thousands of places', async (t) => {
  const size = 2000
  const rules = Array.from({ length: size }, (_, at) => ({ take: { [at]: 1 }, give: { [(at + 1) % size]: 1 } }))
  const report = checkNet(
    netOf(
      rules.map((_, at) => Number(at === 0)),
      rules,
    ),
    { states: size },
  )
  t.match(report, { complete: true, states: size, edges: size, deadlock: false })
})

t.test('each limit stops the search and says so', async (t) => {
  const far = netOf([0], [{ give: { 0: 1 }, below: { 0: 1e9 } }])
  t.match(checkNet(far, { states: 10 }), { stopped: 'states', states: 10, complete: false, bounded: null })
  t.equal(checkNet(far, { states: 1e6, bytes: 10_000 }).stopped, 'memory')
  t.equal(checkNet(far, { states: 1e6, work: 10_000 }).stopped, 'work')
  const huge = netOf([3, 0], [{ take: { 0: 1 }, give: { 1: 2 ** 52 } }])
  t.match(checkNet(huge, { states: 10 }), { stopped: 'overflow', states: 2, maxTokens: 2 ** 52 })
})
