import t from 'tap'
import { checkHistory } from '#chaos/real/check-history.js'
import { WRITER } from '#chaos/real/workloads/rw-lock.js'
import { failed, IN_DOUBT, op } from './histories.js'

const add = (at, fence) => op('counters', 'add', at, at + 1, { fence })
const addThat = (at, outcome) => op('counters', 'add', at, at + 1, {}, outcome)
const read = (at, value) => op('counters', 'read', at, at + 1, { value })

const grant = (at, fence, until = 100, workload = 'locks') => op(workload, 'acquire', at, at + 1, { fence, until })
const slot = (at, fence) => grant(at, fence, 100, 'pool')
const acquireThat = (at, end, outcome) => op('locks', 'acquire', at, end, {}, outcome)
const refusal = (at) => op('locks', 'try', at, at + 1, { refused: true })
const release = (at, fence, released = true) => op('locks', 'release', at, at + 1, { released }, { input: { fence } })
const doubtfulRelease = (at, fence) => op('locks', 'release', at, at + 1, {}, { input: { fence }, ...IN_DOUBT })

/** Calls on one workload. `input` says what each asks for. */
const callsOn = (workload) => ({
  grant: (at, fence, input = {}, until = 100) => op(workload, 'acquire', at, at + 1, { fence, until }, { input }),
  refusal: (at, input = {}) => op(workload, 'try', at, at + 1, { refused: true }, { input }),
  release: (at, fence) => op(workload, 'release', at, at + 1, { released: true }, { input: { fence } }),
  wait: (at, end, input, outcome = failed('TIMEOUT')) => op(workload, 'acquire', at, end, {}, { input, ...outcome }),
})
const [permits, pair, rw, office] = ['semaphore', 'pairs', 'rwLock', 'election'].map(callsOn)
const [TWO, FOUR] = [{ count: 2 }, { count: 4 }]
const [A, B, AB, BA] = ['a', 'b', 'ab', 'ba'].map((locks) => ({ locks }))

const spend = (at, fence, cost, charge = cost) =>
  op('rate', 'spend', at, at + 1, { fence, countsUntil: at + 500 }, { input: { cost, charge } })

const ALLOWED = {
  'the limit of a rate in each of two periods': [spend(0, 1, 10), spend(500, 2, 10)],
  'spending what a charge has refunded': [spend(0, 1, 10, 7), spend(10, 2, 3)],
  'four permits in three grants': [permits.grant(0, 1, TWO), permits.grant(2, 2), permits.grant(4, 3)],
  'every permit after a release of two': [permits.grant(0, 1, TWO), permits.release(2, 1), permits.grant(4, 2, FOUR)],
  'a refusal of more permits than are free': [permits.grant(0, 1), permits.refusal(2, FOUR)],
  'a refusal behind a larger waiter': [
    permits.grant(0, 1),
    permits.refusal(4),
    { ...permits.grant(101, 2, FOUR), call: 2 },
  ],
  'refusals behind a larger waiter in doubt': [
    permits.grant(0, 1),
    permits.wait(2, 3, FOUR, IN_DOUBT),
    permits.refusal(6),
  ],
  'each lock of a pair with its own holder': [pair.grant(0, 1, A), pair.grant(2, 2, B)],
  'a pair that is handed on': [pair.grant(0, 1, AB), pair.release(2, 1), pair.grant(4, 2, BA)],
  'a refusal of a pair of which one is held': [pair.grant(0, 1, A), pair.refusal(2, AB)],
  'readers together': [rw.grant(0, 1), rw.grant(2, 2), rw.refusal(4, WRITER)],
  'a writer after the readers': [rw.grant(0, 1), rw.release(2, 1), rw.grant(4, 2, WRITER), rw.refusal(6)],
  'a reader refused behind a waiting writer': [rw.grant(0, 1), rw.wait(2, 9, WRITER), rw.refusal(4)],
  'a new leader once the last could have lapsed': [office.grant(0, 1, {}, 50), office.grant(50, 2)],
  'a lock that is handed on': [grant(0, 1), release(2, 1), grant(4, 2)],
  'a grant heard before the release is confirmed': [grant(0, 1), grant(2, 2), release(2.5, 1)],
  'three holders of the pool': [slot(0, 1), slot(2, 2), slot(4, 3)],
  'a take-back once the lease could have run out': [grant(0, 1, 50), grant(50, 2)],
  'a grant that a paused client hears of after the next holder': [{ ...grant(0, 1, 50), return: 90 }, grant(60, 2)],
  'a grant after a release in doubt': [grant(0, 1), doubtfulRelease(2, 1), refusal(4), grant(6, 2)],
  'a refusal while a lost grant lingers': [grant(0, 1, 50), refusal(70), grant(80, 2)],
  'a refusal after a request in doubt': [acquireThat(0, 1, IN_DOUBT), grant(2, 1), release(4, 1), refusal(6)],
  'a refusal while a request is timing out': [acquireThat(0, 9, failed('TIMEOUT')), refusal(2)],
  'a write in doubt that lands late': [addThat(0, IN_DOUBT), read(2, 0), read(4, 1)],
  'fences in either order for calls that overlap': [grant(0, 2), add(1, 1)],
}

const REFUSED = {
  'more than the limit of a rate': [/11 tokens were spent/, spend(0, 1, 8), spend(400, 2, 3)],
  'a fifth permit': [/too many tokens/, permits.grant(0, 1, TWO), permits.grant(2, 2), permits.grant(4, 3, TWO)],
  'a refusal of as many permits as are free': [/was free/, permits.grant(0, 1, TWO), permits.refusal(2, TWO)],
  'a reservation that outlives its waiter': [/was free/, permits.wait(0, 2, FOUR), permits.refusal(4)],
  'a pair granted while one is held': [/on b, .*held/, pair.grant(0, 1, B), pair.grant(2, 2, AB)],
  'one lock granted while the pair is held': [/on a, .*held/, pair.grant(0, 1, BA), pair.grant(2, 2, A)],
  'half a pair kept after a timeout': [
    /on a, .*was free/,
    pair.grant(0, 1, B),
    pair.wait(2, 4, AB),
    pair.refusal(6, A),
  ],
  'a writer beside a reader': [/too many tokens/, rw.grant(0, 1), rw.grant(2, 2, WRITER)],
  'a reader beside a writer': [/every token held/, rw.grant(0, 1, WRITER), rw.grant(2, 2)],
  'a reader refused among readers': [/was free/, rw.grant(0, 1), rw.refusal(2)],
  'two leaders': [/every token held/, office.grant(0, 1, {}, 50), office.grant(40, 2)],
  'a double grant': [/every token held/, grant(0, 1), grant(2, 2), release(4, 1), release(4, 2)],
  'a fourth holder of the pool': [/every token held/, slot(0, 1), slot(2, 2), slot(4, 3), slot(6, 4)],
  'an early take-back from a killed client': [/every token held/, grant(0, 1, 50), grant(48, 2)],
  'an early take-back from a client that lost its lease': [/held/, grant(0, 1, 50), grant(9, 2), release(60, 1, false)],
  'a grant before a release in doubt began': [/held/, grant(0, 1), grant(2, 2), doubtfulRelease(4, 1)],
  'a release confirmed after the next grant': [/held/, grant(0, 1, 50), grant(60, 2), release(70, 1)],
  'a refusal of a free lock': [/token was free/, grant(0, 1), release(2, 1), refusal(4)],
  'a token kept by a request that timed out': [/was free/, acquireThat(0, 1, failed('TIMEOUT')), refusal(2)],
  'a lost grant that returns': [/was free/, grant(0, 1, 5), grant(6, 2), release(8, 2), refusal(10)],
  'one request in doubt that is granted twice': [
    /was free/,
    ...[acquireThat(0, 1, IN_DOUBT), refusal(2), grant(4, 1), release(6, 1), refusal(8)],
  ],
  'a stale read': [/read 0 when the count had reached 1/, add(0, 1), read(2, 0)],
  'a lost write': [/read 1 when the count had reached 2/, add(0, 1), read(2, 1), add(4, 2), read(6, 1)],
  'a write applied twice': [/read 2 when the count was at most 1/, add(0, 1), read(2, 2)],
  'a write in doubt applied twice': [/at most 1/, addThat(0, IN_DOUBT), read(2, 2)],
  'a write in doubt that is undone': [/had reached 1/, addThat(0, IN_DOUBT), read(2, 1), read(4, 0)],
  'a write in doubt seen before it began': [/at most 0/, read(0, 1), addThat(2, IN_DOUBT)],
  'an unavailable write that was applied': [/at most 0/, addThat(0, failed('UNAVAILABLE')), read(2, 1)],
  'a fence that falls on one lock': [/before a lower one/, grant(0, 2), release(2, 2), grant(4, 1)],
  'a fence that falls across keys': [/fence 1 was issued after fence 2/, grant(0, 2), add(2, 1)],
  'a fence issued twice': [/fence 1 was issued twice/, grant(0, 1), add(0, 1)],
  'an error that no fault excuses': [/NOT_FOUND/, addThat(0, { status: 'unknown', error: 'NOT_FOUND' })],
}

for (const [name, operations] of Object.entries(ALLOWED)) {
  t.test(`allowed: ${name}`, async (t) => t.same(checkHistory({ operations }), { verdict: 'pass', findings: [] }))
}

for (const [name, [reason, ...operations]] of Object.entries(REFUSED)) {
  t.test(`refused: ${name}`, async (t) => {
    const { verdict, findings } = checkHistory({ operations })
    t.equal(verdict, 'violation')
    t.match(findings.map(({ message }) => message).join('\n'), reason)
  })
}
