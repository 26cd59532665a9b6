import t from 'tap'
import { seededRandom } from '#chaos/random.js'
import { MachineDriver } from '../support/machine-driver.js'

const READERS_AND_WRITERS = `
protocol: p
places: { slots: 3, other: 1, ready: 0 }
actions:
  read: { hold: slots }
  write: { hold: { slots: 3 } }
  urgent: { hold: { slots: 3 }, priority: 1 }
  unrelated: { hold: other }
  later: { hold: { slots: 3 }, take: ready }
  quiet: { when: running.read == 0 }
`

t.test('waiters go by priority and then arrival, in the step that frees the tokens', async (t) => {
  const driver = new MachineDriver(READERS_AND_WRITERS)
  const requests = { a: 'write', b: 'write', c: 'write', d: 'urgent' }
  for (const [label, action] of Object.entries(requests)) requests[label] = driver.ask(action, label)
  const order = []
  while (driver.holders.length > 0) requests[order[order.push(driver.holders[0]) - 1]].finish()
  t.same(order, ['a', 'd', 'b', 'c'])
})

for (const action of ['write', 'quiet']) {
  t.test(`a stream of readers cannot starve a waiter for ${action}`, async (t) => {
    const driver = new MachineDriver(READERS_AND_WRITERS)
    const reader = driver.ask('read', 'early')
    driver.ask(action, 'waiter')
    t.match(driver.client().ask('read', { mode: 'try' }), { status: 'blocked', reason: /^"waiter" \(.*\) is ahead/ })
    t.equal(driver.ask('read', 'late').status, 'queued')
    t.equal(driver.ask('unrelated', 'unrelated').status, 'granted')
    reader.finish()
    t.equal(driver.holders[1], 'waiter')
  })
}

t.test('a waiter that needs something not yet running holds back nobody', async (t) => {
  const driver = new MachineDriver(READERS_AND_WRITERS)
  driver.ask('later')
  t.equal(driver.ask('read').status, 'granted')
})

t.test('a waiter behind a parked grant holds back nobody', async (t) => {
  const driver = new MachineDriver(READERS_AND_WRITERS.replace('read: {', 'read: { onAbort: park,'))
  const reader = driver.ask('read', 'parked')
  driver.ask('write')
  driver.ask('read', 'late')
  reader.abort()
  t.same(driver.holders, ['parked', 'late'])
})

t.test('a holder passes a waiter that came after its grant, even from the middle of a queue', async (t) => {
  const driver = new MachineDriver(READERS_AND_WRITERS)
  const { client } = driver.ask('read', 'holder')
  driver.ask('write')
  driver.ask('read', 'stranger')
  t.equal(client.ask('read').status, 'granted')
  t.equal(driver.ask('unrelated').client.ask('read').status, 'queued', 'a grant younger than the waiter gives no right')
})

t.test('patience lets those then waiting pass, and doubles', async (t) => {
  const driver = new MachineDriver(`${READERS_AND_WRITERS}patience: 1s`)
  driver.ask('read', 'endless')
  driver.ask('write')
  driver.elapse(5000)
  driver.ask('read', 'first')
  driver.elapse(999)
  t.same(driver.holders, ['endless'])
  driver.elapse(1)
  driver.ask('read', 'second')
  driver.elapse(1999)
  t.same(driver.holders, ['endless', 'first'])
  driver.elapse(1)
  t.same(driver.holders, ['endless', 'first', 'second'])
})

t.test('in a long queue of holders, exactly those older than the waiter ahead pass it, in order', async (t) => {
  for (let seed = 1; seed <= 20; seed++) {
    const random = seededRandom(seed)
    const actions = {
      badge: {},
      read: { hold: 'slots', need: 'open' },
      write: { hold: { slots: 99 } },
      open: { give: 'open' },
      pin: { hold: 'slots' },
    }
    const driver = new MachineDriver({ protocol: 'p', places: { slots: 99, open: 0 }, actions })
    driver.ask('pin', 'pin')
    const people = Array.from({ length: 60 }, (_, at) => ({ name: `p${at}`, client: driver.client(), badges: [] }))
    const handOutBadges = (old) => {
      for (const { client, badges } of people)
        if (random() < 0.6) badges.push({ old, ...client.ask('badge', { label: 'badge' }) })
    }
    handOutBadges(true)
    handOutBadges(true)
    driver.ask('write')
    handOutBadges(false)
    const queue = people.map((person) => ({ ...person, place: random() })).sort((a, b) => a.place - b.place)
    for (const person of queue) person.wait = person.client.ask('read', { label: person.name })
    for (const person of queue) {
      if (random() < 0.1) person.cancelled = person.wait.cancel()
      while (person.badges.length > 0 && random() < 0.4) person.badges.splice(random() < 0.7 ? 0 : -1, 1)[0].finish()
    }
    driver.ask('open').finish()
    const entitled = queue.filter(({ cancelled, badges }) => !cancelled && badges.some(({ old }) => old))
    t.same(
      driver.holders.filter((label) => label !== 'badge'),
      ['pin', ...entitled.map(({ name }) => name)],
    )
  }
})

t.test('waiters that give up and ask again share one patience', async (t) => {
  const driver = new MachineDriver(`${READERS_AND_WRITERS}patience: 1s`)
  driver.ask('read', 'endless')
  const urgent = [driver.ask('urgent')]
  driver.ask('read', 'held back')
  for (let round = 0; round < 3; round++) {
    driver.elapse(333)
    urgent.push(driver.ask('urgent'))
    urgent.shift().cancel()
  }
  t.same(driver.holders, ['endless'])
  driver.elapse(1)
  t.same(driver.holders, ['endless', 'held back'])
})
