import fc from 'fast-check'
import t from 'tap'
import { componentsFrom, cycleThrough } from '#src/cli/commands/why/strongly-connected.js'
import { WaitGraph } from '#src/cli/commands/why/wait-graph.js'
import { describeWaits } from '#src/cli/commands/why/wait-report.js'

let lastId = 0
const range = (length, make) => Array.from({ length }, (_, at) => make(at))

function holder(lease, session, rest) {
  const view = { action: 'use', participant: null, label: null, count: 1, owner: null, parked: false }
  return { ...view, id: `${lease}/${++lastId}`, lease, session, fence: lastId, ...rest }
}

function wait(lease, blockers, { participant = null, label = null } = {}) {
  const asks = [{ session: blockers[0]?.session ?? 'none', action: 'use', participant, count: 1 }]
  return { id: `${lease}/${++lastId}`, label, lease, asks, blockedBy: 'taken', blockers }
}

const cyclesOf = (waits) => new WaitGraph(waits).trace(waits).cycles
const doubtsOf = (...waits) => cyclesOf(waits).map(({ doubts }) => doubts)

function linesOf(waits, roots = waits) {
  const graph = new WaitGraph(waits)
  return describeWaits(graph, roots, graph.trace(roots).cycles)
}

t.test('components and cycles agree with plain reachability', async (t) => {
  const edges = fc.array(fc.tuple(fc.nat(7), fc.nat(7)), { maxLength: 20 })
  const agrees = fc.property(edges, (pairs) => {
    const vertices = range(8, () => ({ next: [] }))
    for (const [from, to] of pairs) vertices[from].next.push(vertices[to])
    const reaches = (from, to) => {
      const seen = new Set(from.next)
      for (const vertex of seen) for (const target of vertex.next) seen.add(target)
      return seen.has(to)
    }
    const components = componentsFrom(vertices)
    const fits = (a) => {
      const members = new Set(components.find((component) => component.includes(a)))
      const cycle = cycleThrough(a, members)
      return (
        vertices.every((b) => members.has(b) === (a === b || (reaches(a, b) && reaches(b, a)))) &&
        cycle.length > 0 === reaches(a, a) &&
        cycle.every((step, at) => step.next.includes(cycle[(at + 1) % cycle.length]))
      )
    }
    return components.flat().length === vertices.length && vertices.every(fits)
  })
  t.doesNotThrow(() => fc.assert(agrees, { seed: 1, numRuns: 500 }))
})

t.test('a chain is followed from its start to whoever waits for nothing', async (t) => {
  const middle = wait(2, [holder(1, 'b', { fence: 1 })])
  const start = wait(3, [holder(2, 'a', { fence: 2 })], { label: 'report' })
  t.same(linesOf([middle, start]), [
    '2 waiters, no cycle',
    '',
    '"report" (lease 3) waits for "use" in "a": taken',
    '  lease 2 holds "use" in "a" with fence 2, and is itself waiting:',
    '    lease 2 waits for "use" in "b": taken',
    '      lease 1 holds "use" in "b" with fence 1, and waits for nothing',
  ])
  const graph = new WaitGraph([middle, start])
  t.same(graph.trace([start]).waits, [middle, start])
  t.same(graph.trace([middle]).waits, [middle])
})

t.test('a cycle is a deadlock only when nothing speaks against it', async (t) => {
  const [a, b] = [holder(1, 'a'), holder(2, 'b')]
  t.same(doubtsOf(wait(1, [b]), wait(2, [a]), wait(3, [a])), [[]])
  t.same(doubtsOf(wait(1, [b, holder(3, 'b')]), wait(2, [a])), [['others']], 'another permit may come back')
  t.same(doubtsOf(wait(1, [b, holder(3, 'b')]), wait(2, [a]), wait(3, [a])), [[]], 'unless its holder is stuck too')
  const full = range(16, () => holder(2, 'b'))
  t.same(doubtsOf(wait(1, full), wait(2, [a])), [['others']], 'a full list may hide holders')
  t.same(doubtsOf(wait(1, [a])), [['tasks']], 'two tasks of one client share a lock')
  t.same(doubtsOf(wait(1, [b]), wait(1, []), wait(2, [a])), [['tasks']])
  const ahead = wait(2, [a])
  t.same(doubtsOf(ahead, wait(1, [holder(2, 'b', { id: ahead.id, fence: null })])), [['queue']])
  t.match(linesOf([wait(1, [b]), wait(2, [a])]).join('\n'), /cycle of 2 waits:\n.*\n.*\n {2}a deadlock, unless/)
  t.match(linesOf([wait(1, [a])]).join('\n'), /need not be a deadlock/)
})

t.test("a client's waits are listed once, however many of its grants are in the way", async (t) => {
  const start = wait(2, [holder(1, 'a'), holder(1, 'a')])
  const lines = linesOf([start, wait(1, [])], [start])
  t.match(lines.slice(3), [/itself waiting:$/, /lease 1 waits for/, /itself waiting: see above$/])
  t.equal(lines.length, 6)
})

t.test('participants of one client act for themselves, and a grant without a lease leads nowhere', async (t) => {
  const ann = holder(1, 'a', { participant: 'ann' })
  t.same(doubtsOf(wait(1, [ann], { participant: 'bob' })), [])
  t.same(doubtsOf(wait(1, [holder(2, 'lock')]), wait(2, [ann])), [[]], "a recipe may be any participant's wait")
  t.match(linesOf([wait(1, [holder(null, 'a', { parked: true })])]).at(-1), /parked until/)
  t.match(linesOf([wait(1, [holder(null, 'a', { owner: 'node-1' })])]).at(-1), /"node-1" holds .* kept for its owner/)
})

t.test('thousands of waiters make a short report, whatever their shape', async (t) => {
  const size = 20_000
  const only = holder(0, 'a')
  const shapes = {
    queue: range(size, (at) => wait(at + 1, [only])),
    ring: range(size, (at) => wait(at, [holder((at + 1) % size, `s${at}`)])),
    pairs: range(size, (at) => wait(at, [holder(at ^ 1, `s${at}`)])),
    twoClients: range(size, (at) => wait(at % 2, [holder(1 - (at % 2), `s${at}`)])),
    tree: range(size, (at) =>
      wait(
        at >> 2,
        range(3, (branch) => holder(3 * at + branch + 1, `s${at}`)),
      ),
    ),
  }
  for (const [shape, waits] of Object.entries(shapes)) {
    const lines = linesOf(waits)
    t.ok(lines.length < 300 && lines.every((line) => line.length < 300), `${shape}: ${lines.length} lines`)
  }
  t.match(linesOf(shapes.queue).at(-1), /the same goes for lease 2, lease 3, lease 4, and 19,996 more waiters/)
  t.match(cyclesOf(shapes.ring), [{ size, steps: { length: size }, doubts: { length: 0 } }])
  t.equal(cyclesOf(shapes.pairs).length, size / 2)
})
