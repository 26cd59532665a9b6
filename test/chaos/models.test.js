import t from 'tap'
import { judge } from '#chaos/real/judge.js'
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

const ALLOWED = {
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
  t.test(`allowed: ${name}`, async (t) => t.same(judge({ operations }), { verdict: 'pass', findings: [] }))
}

for (const [name, [reason, ...operations]] of Object.entries(REFUSED)) {
  t.test(`refused: ${name}`, async (t) => {
    const { verdict, findings } = judge({ operations })
    t.equal(verdict, 'violation')
    t.match(findings.map(({ message }) => message).join('\n'), reason)
  })
}
