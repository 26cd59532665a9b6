import t from 'tap'
import { Machine } from '#src/machine/machine.js'
import { definitionOf, MachineDriver } from '../support/machine-driver.js'

const protocol = (places, actions, rest) => ({ protocol: 'p', places, actions, ...rest })
const ONE = protocol({ slots: 1 }, { work: { hold: 'slots' } })
const update = (driver, to, session = 's') =>
  driver.do({ type: 'update-session', session, definition: definitionOf(to) })
const refusal = (message) => ({ status: 'failed', error: { code: 'INVALID', message } })
const labelsOf = (list) => list.map(({ label }) => label)

t.test('holders keep their fences, and waiters their places', async (t) => {
  const driver = new MachineDriver(ONE)
  const [first] = ['first', 'second', 'third'].map((label) => driver.ask('work', label))
  const larger = protocol({ added: 5, slots: 2 }, { other: {}, work: { hold: 'slots' } })
  t.same(update(driver, larger), { status: 'ok' })
  t.match(driver.session.holders, [{ label: 'first', fence: first.fence }, { label: 'second' }])
  t.same([labelsOf(driver.session.waiters), driver.session.marking], [['third'], { added: 5, slots: 0 }])
  update(driver, ONE)
  t.same(driver.session.marking, { slots: -1 })
})

t.test('a session is created if needed, and the same protocol again changes nothing', async (t) => {
  const driver = new MachineDriver()
  update(driver, ONE)
  const client = driver.client()
  driver.machine.store.takeChanges()
  t.same(client.do({ type: 'update-session', session: 's', definition: definitionOf(ONE) }), { status: 'ok' })
  t.notOk(driver.machine.store.takeChanges().changes.some(([key]) => /^(session|protocol):/.test(key)))
  const other = protocol({}, { rest: {} })
  update(driver, other)
  const create = (given) => driver.do({ type: 'create', session: 's', definition: definitionOf(given) })
  t.same(create(other), { status: 'ok' })
  t.match(create(ONE), refusal(/petrel session apply/))
  t.match(update(driver, ONE, 'lock/a'), refusal(/kept for recipes/))
})

t.test('each grant ends by the rules under which it started, after several updates and a restore', async (t) => {
  const holding = (work) => protocol({ a: 9, b: 9, done: 0 }, { work })
  const driver = new MachineDriver(holding({ hold: { a: 2 }, give: 'done' }))
  const first = driver.ask('work')
  update(driver, holding({ take: { b: 3 }, onAbort: 'park' }))
  const second = driver.ask('work')
  update(driver, holding({ hold: ['a', 'b'] }))
  const third = driver.ask('work')
  update(driver, holding({}))
  driver.machine = new Machine(driver.machine.store.takeChanges().changes.filter(([, value]) => value !== null))
  t.same(driver.session.marking, { a: 6, b: 5, done: 0 })
  first.finish()
  third.abort()
  second.abort()
  t.same(driver.session.marking, { a: 9, b: 6, done: 1 })
  const adopted = driver.request([], 'heir', { adopt: second.fence })
  adopted.abort()
  driver.resolve(adopted, 'rollback')
  t.same(driver.session.marking, { a: 9, b: 9, done: 1 })
})

t.test('spent and cooling tokens come back when they were due, although the new protocol delays nothing', async (t) => {
  const places = { calls: 1, printer: 1 }
  const driver = new MachineDriver(
    protocol(places, { work: { spend: 'calls', per: 100, hold: 'printer', cooldown: 50 } }),
  )
  const grant = driver.ask('work')
  update(driver, protocol({ added: 0, ...places }, { work: { hold: ['calls', 'printer'] } }))
  grant.finish()
  const next = driver.ask('work')
  driver.elapse(49)
  t.match(driver.session.marking, { calls: 0, printer: 0 })
  driver.elapse(50)
  t.match(driver.session.marking, { calls: 0, printer: 1 })
  driver.elapse(1)
  t.ok(next.granted())
})

t.test('preemption counts what a grant really holds, and a grant keeps its maxHold', async (t) => {
  const driver = new MachineDriver(protocol({ a: 1, b: 1 }, { work: { hold: 'a', maxHold: 100 } }))
  const old = driver.ask('work')
  update(driver, protocol({ a: 1, b: 1 }, { work: { hold: 'b' }, urgent: { hold: 'b', preempts: 'work' } }))
  const young = driver.ask('work')
  driver.ask('urgent')
  t.match([old.recalled(), young.recalled()], [undefined, { message: /preempted/ }])
  driver.elapse(100)
  t.match(old.recalled(), { message: /maxHold/ })
})

t.test('an update that would strand a grant or a participant is refused, and changes nothing', async (t) => {
  const driver = new MachineDriver({ ...ONE, roles: { crew: {} } })
  driver.enrolled('ann', 'crew').ask('work', { owner: 'o' })
  const before = driver.session
  const roles = { roles: { crew: {} } }
  t.match(update(driver, protocol({ slots: 1 }, {}, roles)), refusal(/no action "work"/))
  t.match(update(driver, protocol({}, { work: {} }, roles)), refusal(/no place "slots"/))
  t.match(update(driver, protocol({ slots: 1 }, { work: { instant: true } }, roles)), refusal(/an owner holds/))
  t.match(update(driver, ONE), refusal(/no role "crew"/))
  t.same(driver.session, before)
  const plain = new MachineDriver(ONE)
  plain.enrolled('bob')
  t.match(update(plain, { ...ONE, ...roles }), refusal(/enrolled without one/))
})

t.test('a waiter that the new protocol would not accept is told so', async (t) => {
  const blocked = { need: 'never' }
  for (const [actions, rest, reason] of [
    [{}, {}, /no longer has the action "work"/],
    [{ work: { instant: true } }, {}, /is instant/],
    [{ work: blocked }, { roles: { crew: {} } }, /enrol before you ask/],
    [{ work: { turns: 'round-robin' } }, {}, /neither "fair" nor "priority"/],
  ]) {
    const driver = new MachineDriver(protocol({ never: 0 }, { work: blocked }))
    const waiter = driver.client().ask('work', { priority: 1 })
    update(driver, protocol({ never: 0 }, actions, rest))
    t.match(waiter.recalled(), { code: 'REVOKED', message: reason })
    t.same(driver.session.waiters, [])
  }
})

t.test('a complete group keeps its place, and new priorities and groups apply to those who wait', async (t) => {
  const actions = { solo: { hold: { slots: 2 } }, pair: { hold: 'slots' }, late: { hold: { slots: 2 } } }
  const paired = { together: [{ pair: 2 }] }
  const driver = new MachineDriver(protocol({ slots: 2 }, actions, paired))
  const [holder, one, two, solo, late] = ['solo', 'pair', 'pair', 'solo', 'late'].map((name) => driver.ask(name, name))
  update(driver, protocol({ slots: 2 }, { ...actions, late: { ...actions.late, priority: 1 } }, paired))
  holder.finish()
  t.same(driver.holders, ['late'])
  late.finish()
  t.same(driver.holders, ['pair', 'pair'])
  update(driver, protocol({ slots: 2 }, actions, { together: [['solo', 'late']] }))
  one.finish()
  two.finish()
  t.notOk(solo.granted())
  update(driver, protocol({ slots: 2 }, actions))
  t.ok(solo.granted())
})

t.test('params that were set stay, unless the new protocol drops them', async (t) => {
  const sized = (params) => protocol({ slots: 'size' }, {}, { params })
  const driver = new MachineDriver(sized({ size: 1, mode: 'a' }))
  driver.set({ size: 5, mode: 'b' })
  t.match(update(driver, sized({ size: 2, mode: true })), refusal(/param that was set.*mode/))
  update(driver, sized({ size: 2 }))
  t.same([driver.session.overrides, driver.session.marking], [{ size: 5 }, { slots: 5 }])
  driver.set({ size: null })
  t.same(driver.session.marking, { slots: 2 })
})

t.test('a long queue is moved over several entries, and nobody overtakes it meanwhile', async (t) => {
  const driver = new MachineDriver(ONE)
  const client = driver.client()
  for (let at = 0; at < 1000; at++) client.ask('work', { label: `w${at}` })
  update(driver, protocol({ slots: 2 }, { work: { hold: 'slots' } }))
  t.match(driver.request([{ session: 's', action: 'work' }], 'eager', { mode: 'try' }), { reason: /being moved/ })
  update(driver, protocol({ slots: 3 }, { work: { hold: 'slots' } }))
  while (driver.machine.nextDue === 0) driver.apply()
  t.same([driver.holders, driver.session.waiters.length], [['w0', 'w1', 'w2'], 997])
})

t.test('a send to a role that an update has removed gets the same error on a restored replica', async (t) => {
  const withRoles = (roles) => ({ protocol: 'p', roles, channels: { c: {} } })
  const driver = new MachineDriver(withRoles({ crew: {}, guest: {} }))
  const [sender] = ['ann', 'bob', 'eve'].map((name) => driver.enrolled(name, 'crew'))
  update(driver, withRoles({ crew: {} }))
  const send = () => sender.do({ type: 'send', enroll: 0, channel: 'c', body: { text: '1' }, to: ['guest'] })
  const expected = { error: { code: 'NOT_FOUND', message: /"ann", "bob", "eve"/ } }
  t.match(send(), expected)
  const rows = driver.machine.store.takeChanges().changes.filter(([, value]) => value !== null)
  driver.machine = new Machine(rows.reverse())
  t.match(send(), expected)
})
