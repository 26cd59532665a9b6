import { existsSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import t from 'tap'
import { readHistory } from '#chaos/history/history.js'
import { seededRandom } from '#chaos/random.js'
import { checkHistory } from '#chaos/real/check-history.js'
import { correctHistory, op } from './histories.js'

const KNOWN = fileURLToPath(new URL('../../../shared/histories/', import.meta.url))
const skip = !existsSync(KNOWN) && `there is no folder ${KNOWN}`

t.test('six published histories get their known verdicts', { skip }, async (t) => {
  for (const clients of ['c01', 'c10', 'c50']) {
    t.equal(checkHistory(await readHistory(`${KNOWN}${clients}-ok.txt`)).verdict, 'pass', clients)
    t.equal(checkHistory(await readHistory(`${KNOWN}${clients}-bad.txt`)).verdict, 'violation', clients)
  }
})

/** Tries every order of every choice of the calls in doubt. `apply` returns undefined to refuse. */
function bruteForce(left, state, apply) {
  const required = left.filter(({ status }) => status === 'ok')
  if (required.length === 0) return true
  return left.some((next) => {
    if (next.status === 'fail' || required.some((other) => other.return < next.call)) return false
    const after = apply(state, next)
    const rest = left.filter((other) => other !== next)
    return after !== undefined && bruteForce(rest, after, apply)
  })
}

const TWINS = {
  'key-value': {
    initial: '',
    draw: (pick) =>
      pick([
        { f: 'get', output: { value: pick(['', 'a', 'b', 'ab', 'ba', 'aa']) } },
        { f: pick(['put', 'append', 'append']), input: { value: pick(['a', 'b', 'a', '']) } },
      ]),
    apply(text, { f, input, output, status }) {
      if (f === 'get') return status !== 'ok' || output.value === text ? text : undefined
      return f === 'put' ? input.value : text + input.value
    },
  },
  counters: {
    initial: { count: 0, fence: 0 },
    draw: (pick, at) =>
      pick([
        { f: 'read', output: { value: pick([0, 1, 2, 3]) } },
        { f: 'add', output: { fence: 10 * pick([1, 2]) + at } },
      ]),
    apply(state, { f, output, status }) {
      if (f === 'read') return status !== 'ok' || output.value === state.count ? state : undefined
      const { fence = state.fence } = output
      return fence >= state.fence ? { count: state.count + 1, fence } : undefined
    },
  },
}

for (const [workload, { initial, draw, apply }] of Object.entries(TWINS)) {
  t.test(`${workload}: the checker agrees with brute force on tiny histories`, async (t) => {
    const verdicts = { pass: 0, violation: 0 }
    for (let seed = 1; seed <= 5000; seed++) {
      const random = seededRandom(seed)
      const pick = (items) => items[Math.floor(random() * items.length)]
      const operations = Array.from({ length: pick([2, 4, 5, 6, 7]) }, (_, at) => {
        // Whole numbers, so that there are ties.
        const call = Math.floor(random() * 10)
        const status = pick(['ok', 'ok', 'ok', 'ok', 'unknown', 'unknown', 'fail'])
        const drawn = { ...draw(pick, at), status, ...(status !== 'ok' && { output: {} }) }
        return op(workload, drawn.f, call, call + pick([0, 1, 3, 8]), {}, drawn)
      })
      const expected = bruteForce(operations, initial, apply) ? 'pass' : 'violation'
      const { verdict } = checkHistory({ operations })
      if (verdict !== expected) return t.equal(verdict, expected, `seed ${seed}`, { operations })
      verdicts[verdict]++
    }
    t.ok(verdicts.pass > 1000 && verdicts.violation > 1000, 'both verdicts are common', verdicts)
  })
}

t.test('a long history with thousands of calls in doubt is decided within the usual limit', async (t) => {
  const operations = correctHistory(1, 300_000)
  t.ok(operations.filter(({ status }) => status === 'unknown').length > 10_000)
  t.same(checkHistory({ operations }), { verdict: 'pass', findings: [] })
})

t.test('one stale read at the end of a long history is found and named', async (t) => {
  const operations = correctHistory(2, 40_000)
  const stale = operations.findLast(({ f, status }) => f === 'read' && status === 'ok')
  stale.output.value -= 30
  const { verdict, findings } = checkHistory({ operations })
  t.equal(verdict, 'violation')
  t.same(findings[0].culprits, [stale])
})

t.test('a search that reaches its limit is undecided', async (t) => {
  const put = (value) => op('key-value', 'put', 0, 1, {}, { input: { value } })
  const operations = [...'abcdefgh'].map(put).concat(op('key-value', 'get', 2, 3, { value: 'z' }))
  t.match(checkHistory({ operations }, 50), { verdict: 'undecided', findings: [{ message: /--search-limit/ }] })
  t.equal(checkHistory({ operations }).verdict, 'violation')
})
