import t from 'tap'
import { MachineDriver } from '../support/machine-driver.js'

const driverOf = (places, actions, rest) => new MachineDriver({ protocol: 'p', places, actions, ...rest })

t.test('take moves tokens at the start, give at the finish, and hold at both', async (t) => {
  const driver = driverOf({ a: 3, b: 0, c: 1 }, { go: { take: { a: 2 }, give: ['b', 'b'], hold: 'c' } })
  const grant = driver.ask('go')
  t.same(driver.session.marking, { a: 1, b: 0, c: 0 })
  grant.finish()
  t.same(driver.session.marking, { a: 1, b: 2, c: 1 })
  t.match(grant.finish(), { status: 'blocked' })
  t.equal(driver.ask('go').cancel().reason, 'place "a" has 1 token and needs 2')
})

t.test('need, unless and when decide without moving tokens', async (t) => {
  const outcome = (action) => driverOf({ a: 2 }, { go: action }, { params: { n: 2 } }).ask('go').status
  t.equal(outcome({ need: { a: 2 } }), 'granted')
  t.equal(outcome({ need: { a: 3 } }), 'queued')
  t.equal(outcome({ need: { a: 2 }, take: 'a' }), 'queued')
  t.equal(outcome({ unless: 'a' }), 'queued')
  t.equal(outcome({ unless: { a: 2 } }), 'queued')
  t.equal(outcome({ unless: { a: 3 } }), 'granted')
  t.equal(outcome({ when: 'tokens.a == params.n && running.go == 0' }), 'granted')
  t.equal(outcome({ when: 'tokens.a > params.n' }), 'queued')
  t.equal(outcome({ when: '1 / running.go > 0' }), 'queued', 'a guard that fails is false')
})

t.test('an instant action starts and finishes in the step that grants it', async (t) => {
  const driver = driverOf({ a: 0, b: 0 }, { move: { take: 'a', give: 'b', instant: true }, fill: { give: 'a' } })
  t.match(driver.ask('move'), { status: 'queued', instant: true })
  driver.ask('fill').finish()
  t.strictSame([driver.session.marking, driver.holders], [{ a: 0, b: 1 }, []])
})

t.test('an abort rolls back, finishes or parks, whether asked for or by a lost lease', async (t) => {
  const markings = { rollback: { a: 1, b: 0 }, finish: { a: 0, b: 1 }, park: { a: 0, b: 0 } }
  for (const [onAbort, marking] of Object.entries(markings)) {
    for (const end of [(grant) => grant.abort(), (_, driver) => driver.elapse(1000)]) {
      const driver = driverOf({ a: 1, b: 0 }, { go: { take: 'a', give: 'b', onAbort } })
      end(driver.ask('go', 'x', { ttl: 1000 }), driver)
      t.same(driver.session.marking, marking, onAbort)
    }
  }
})

t.test('a parked grant keeps its tokens until an operator settles it', async (t) => {
  const driver = driverOf({ a: 1 }, { go: { hold: 'a', onAbort: 'park' } })
  const { abort, fence } = driver.ask('go', 'first')
  abort()
  driver.ask('go', 'second')
  t.match(
    driver.session.waiters[0].blockedBy,
    'held by "first" (client "127.0.0.1", fence 1, parked, since 1970-01-01T00:00:00.000Z)',
  )
  const resolve = () => driver.client().do({ type: 'resolve', session: 's', fence, as: 'rollback' })
  resolve()
  t.same(driver.holders, ['second'])
  t.equal(resolve().error.code, 'NOT_FOUND')
})

t.test('cancelling a grant that its client never saw rolls it back, whatever onAbort says', async (t) => {
  const driver = driverOf({ a: 1, b: 0 }, { go: { take: 'a', give: 'b', onAbort: 'finish' } })
  driver.ask('go').cancel()
  t.same(driver.session.marking, { a: 1, b: 0 })
})

t.test("a lock's session goes when idle, and its fences go on rising", async (t) => {
  const driver = new MachineDriver()
  const lock = () => driver.client().ask('', { targets: [{ recipe: 'lock', name: 'a', action: 'lock' }] })
  const first = lock()
  t.match(driver.machine.views.list(), [{ name: 'lock/a', holders: 1 }])
  first.finish()
  t.same(driver.machine.views.list(), [])
  t.ok(lock().fence > first.fence)
})

const ROLES = {
  lead: { min: 1, max: 1, from: '127.0.0.0/8', leave: 'count.member == 0' },
  member: { min: 1, enroll: "!name.startsWith('guest')" },
}
const meeting = () => driverOf({ floor: 1 }, { speak: { hold: 'floor' }, close: { role: 'lead' } }, { roles: ROLES })

t.test('nothing is granted until every role has once had its minimum', async (t) => {
  const driver = meeting()
  const lead = driver.enrolled('l', 'lead')
  const speech = lead.ask('speak')
  t.match(driver.session.waiters[0].blockedBy, '"member" has 0 of 1')
  driver.enrolled('m', 'member').leave()
  t.same(driver.holders, ['l'])
  speech.finish()
  t.equal(lead.ask('speak').status, 'granted')
})

t.test('roles refuse by max, address, rule and action, and say which', async (t) => {
  const driver = meeting()
  const refusal = ({ error }) => `${error.code}: ${error.message}`
  t.match(refusal(driver.client({ address: '10.1.1.1' }).enroll('l', 'lead')), /^FORBIDDEN.*address 10.1.1.1/)
  const lead = driver.enrolled('l', 'lead')
  const member = driver.enrolled('m', 'member')
  const other = driver.client()
  t.match(refusal(other.enroll('x', 'lead')), /^FORBIDDEN.*full/)
  t.match(refusal(other.enroll('m', 'member')), /^FORBIDDEN.*already enrolled/)
  t.match(refusal(other.enroll('guest-1', 'member')), /^FORBIDDEN.*enroll rule/)
  t.match(refusal(other.enroll('x', 'membre')), /^NOT_FOUND.*did you mean "member"/)
  t.match(refusal(other.enroll('x')), /^INVALID.*needs a role/)
  t.match(refusal(other.ask('speak')), /^FORBIDDEN.*enrol before/)
  other.participant = { name: 'l', enroll: 0 }
  t.match(refusal(other.ask('close')), /^FORBIDDEN.*has not enrolled "l"/)
  t.match(refusal(member.ask('close')), /^FORBIDDEN.*for the role "lead"/)
  t.match(refusal(lead.leave()), /^FORBIDDEN.*leave rule/)
  t.equal(driver.session.participants.length, 2)
})

t.test("leaving ends a participant's waits and grants, and a lost lease overrides the leave rule", async (t) => {
  const driver = meeting()
  const lead = driver.enrolled('l', 'lead')
  const member = driver.enrolled('m', 'member')
  driver.enrolled('n', 'member')
  member.ask('speak')
  member.ask('speak')
  lead.ask('speak')
  member.leave()
  t.strictSame([driver.holders, driver.session.waiters], [['l'], []])
  lead.send({ type: 'close' })
  t.strictSame([driver.holders, driver.session.participants], [[], [{ name: 'n', role: 'member' }]])
})
