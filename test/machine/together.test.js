import t from 'tap'
import { barrier, lock, MachineDriver } from '../support/machine-driver.js'

const PAIR = `
protocol: p
places: { room: 1 }
actions: { send: { hold: room }, receive: {}, clean: { hold: room } }
together: [[send, receive]]
`
const TURNS = '{ protocol: p, places: { floor: 1 }, actions: { speak: { hold: floor, turns: round-robin } } }'

t.test('a group starts in one step, once distinct participants wait for all of it', async (t) => {
  const driver = new MachineDriver(PAIR)
  const [ann, bob] = ['ann', 'bob'].map((name) => driver.enrolled(name))
  ann.ask('send')
  t.match(driver.session.waiters[0].blockedBy, '"receive" has 0 of 1 waiting')
  ann.ask('receive')
  t.match(driver.session.waiters[0].blockedBy, 'they must be distinct participants')
  bob.ask('send')
  const started = driver.session.holders.map(({ participant, action }) => `${participant} ${action}`)
  t.same(started, ['ann receive', 'bob send'], 'ann gives up the place that bob can fill')
})

t.test('a group takes its place in the order when it is complete', async (t) => {
  const driver = new MachineDriver(PAIR)
  const first = driver.ask('clean')
  driver.ask('send', 'send')
  const before = driver.ask('clean', 'before')
  driver.ask('receive', 'receive')
  driver.ask('clean', 'after')
  first.finish()
  t.same(driver.holders, ['before'])
  before.finish()
  t.same(driver.holders, ['send', 'receive'])
})

for (const [how, vanish] of Object.entries({ 'gives up': (one) => one.cancel(), dies: (one) => one.client.close() })) {
  t.test(`when a member ${how}, the rest wait for another`, async (t) => {
    const driver = new MachineDriver(PAIR)
    const cleaner = driver.ask('clean')
    driver.ask('send', 'send')
    vanish(driver.ask('receive', 'gone'))
    cleaner.finish()
    t.same(driver.holders, [])
    driver.ask('receive', 'another')
    t.same(driver.holders, ['send', 'another'])
  })
}

t.test('a barrier opens for live arrivals of one round', async (t) => {
  const driver = new MachineDriver()
  driver.client({ ttl: 1000 }).request([barrier('b', 3)])
  const early = driver.request([barrier('b', 3)])
  driver.elapse(1000)
  t.same(
    [1, 2, 3].map(() => driver.request([barrier('b', 3)]).status),
    ['queued', 'granted', 'queued'],
  )
  t.ok(early.granted().done)
})

t.test('an action of a group, or one that takes turns, must be asked for alone', async (t) => {
  for (const [protocol, action] of [
    [PAIR, 'send'],
    [TURNS, 'speak'],
  ]) {
    const { error } = new MachineDriver(protocol).request([{ session: 's', action }, lock('l')])
    t.match(error, { code: 'INVALID', message: /alone/ })
  }
})

t.test('turns go in enrolment order, one request each, skipping those who are not waiting', async (t) => {
  const driver = new MachineDriver(TURNS)
  const people = Object.fromEntries([...'abcd'].map((name) => [name, driver.enrolled(name)]))
  const first = people.b.ask('speak')
  const waits = new Set([...'bbaadd'].map((name) => people[name].ask('speak')))
  first.finish()
  let order = ''
  for (let next; (next = [...waits].find((wait) => wait.granted())); waits.delete(next)) {
    order += driver.holders[0]
    next.finish()
  }
  t.equal(order, 'dabdab')
})

t.test('a stream of newcomers cannot keep a round from ending', async (t) => {
  const driver = new MachineDriver(TURNS)
  const early = driver.enrolled('early')
  const speakers = [early.ask('speak')]
  const again = early.ask('speak')
  for (const name of ['n1', 'n2']) {
    speakers.push(driver.enrolled(name).ask('speak'))
    speakers.shift().finish()
  }
  t.same(driver.holders, ['early'])
  again.finish()
  t.same(driver.holders, ['n2'])
})
