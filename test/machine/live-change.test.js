import t from 'tap'
import { barrier, lock, MachineDriver, semaphore } from '../support/machine-driver.js'

const POOL = `
protocol: p
params: { size: 3, open: true }
places: { slots: size, ready: { red: size, blue: 0 } }
actions:
  use: { hold: slots, when: params.open }
  paint: { take: ready.red, give: ready.blue, when: tokens.ready.blue < 2, instant: true }
  keep: { hold: slots, onAbort: park }
`
const namesOf = ({ machine }) => machine.views.list().map(({ name }) => name)

t.test('each token type is a place that arcs, guards and params reach', async (t) => {
  const driver = new MachineDriver(POOL)
  t.same(
    [1, 2, 3].map(() => driver.ask('paint').status),
    ['granted', 'granted', 'queued'],
  )
  driver.set({ size: 5 })
  t.same(driver.session.marking, { slots: 5, 'ready.red': 3, 'ready.blue': 2 })
})

t.test('shrinking evicts nobody, returns repay the debt first, and a reset loses no token', async (t) => {
  const driver = new MachineDriver(POOL)
  const [a, b] = [...'abcde'].map((label) => driver.ask('use', label))
  driver.set({ size: 0 })
  t.match(driver.session, { marking: { slots: -3 }, overrides: { size: 0 } })
  a.finish()
  driver.set({ size: 1 })
  b.finish()
  t.same(driver.holders, ['c'])
  driver.set({ size: null })
  t.same([driver.holders, driver.session.marking.slots, driver.session.overrides], [['c', 'd', 'e'], 0, {}])
})

t.test('a guard follows its param, and waiters keep their order', async (t) => {
  const driver = new MachineDriver(POOL)
  driver.set({ open: 'false' })
  for (const label of 'abcd') driver.ask('use', label)
  t.same(driver.holders, [])
  driver.set({ open: true })
  t.same(driver.holders, ['a', 'b', 'c'])
})

t.test('a bad value is refused with its cause, and none of the change is made', async (t) => {
  const driver = new MachineDriver(POOL)
  const refusals = [
    [{ size: -1 }, /from 0 to/],
    [{ size: 'many' }, /whole number/],
    [{ sise: 1 }, /"size"/],
    [{ open: 1 }, /true or false/],
  ]
  for (const [params, message] of refusals)
    t.match(driver.set({ size: 9, ...params }).error, { code: 'INVALID', message })
  t.same([driver.session.marking.slots, driver.session.overrides], [3, {}])
  t.equal(driver.set({ size: 1 }, 'nowhere').error.code, 'NOT_FOUND')
})

t.test("lowering a barrier's parties opens it for the earliest", async (t) => {
  const driver = new MachineDriver()
  const parties = [1, 2, 3].map(() => driver.request([barrier('b', 5)]))
  t.equal(driver.set({ parties: 0 }, 'barrier/b').error.code, 'INVALID')
  driver.set({ parties: 2 }, 'barrier/b')
  t.same(
    parties.map((party) => party.granted()?.done),
    [true, true, undefined],
  )
})

t.test('clients must agree on permits, unless an operator has set them', async (t) => {
  const driver = new MachineDriver()
  driver.request([semaphore('s', 2)])
  t.match(driver.request([semaphore('s', 3)]).error, { code: 'INVALID', message: /permits 2, and this client says 3/ })
  t.match(driver.request([semaphore('s', 2, 3)]).error, { code: 'INVALID', message: /can never grant 3/ })
  driver.set({ permits: 4 }, 'semaphore/s')
  t.equal(driver.request([semaphore('s', 3)]).status, 'granted')
  t.equal(driver.request([semaphore('s', 7), lock('l'), lock('l')]).status, 'failed')
  driver.set({ permits: null }, 'semaphore/s')
  t.equal(
    driver.machine.views.describe('semaphore/s').marking.free,
    1,
    'a reset goes back to the last that was accepted',
  )
})

t.test("a recipe's session lasts while it has a grant, a waiter or an override", async (t) => {
  const driver = new MachineDriver()
  driver.set({ permits: 2 }, 'semaphore/set')
  const requests = [driver.request([barrier('b', 2)]), driver.request([lock('l'), semaphore('s', 2)])]
  driver.request([lock('l'), lock('tried')], 'try', { mode: 'try' })
  t.same(namesOf(driver), ['barrier/b', 'lock/l', 'semaphore/s', 'semaphore/set'])
  for (const request of requests) request.cancel()
  driver.set({ permits: null }, 'semaphore/set')
  t.same(namesOf(driver), [])
})

t.test('closing ends waits and enrolments at once, and the session goes with its last grant', async (t) => {
  const driver = new MachineDriver(POOL)
  driver.ask('keep').abort()
  const holders = [driver.ask('use', 'a'), driver.ask('keep', 'b')]
  const waiter = driver.request([{ session: 's', action: 'use' }, lock('l')])
  const ann = driver.enrolled('ann')
  driver.do({ type: 'close-session', session: 's' })
  for (const request of [...holders, waiter])
    t.match(request.recalled(), { code: 'REVOKED', message: /"s" was closed/ })
  t.equal(ann.renew().recalls.length, 1)
  t.same([driver.holders, driver.session.closing, namesOf(driver)], [['a', 'b'], true, ['s']])
  t.equal(driver.ask('use').error.code, 'NOT_FOUND')
  for (const holder of holders) holder.abort()
  t.same(namesOf(driver), [], 'nothing parks in it')
})

t.test('a closed lock takes new waiters, who get it when its holder confirms', async (t) => {
  const driver = new MachineDriver()
  const holder = driver.request([lock('l')])
  driver.do({ type: 'close-session', session: 'lock/l' })
  const waiter = driver.request([lock('l')])
  t.notOk(waiter.granted())
  holder.finish()
  t.ok(waiter.granted())
})
