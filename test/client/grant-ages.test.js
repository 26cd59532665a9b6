import t from 'tap'
import { GrantAges } from '#src/api/grant-age.js'

function start() {
  const clock = { time: 0, now: () => clock.time }
  const ages = new GrantAges(clock)
  /** Makes a round trip whose command is logged at once, in a log that is 5,000 ms ahead of the local clock. */
  function roundTrip(ms, per = 1000) {
    const sentAt = clock.time
    clock.time += ms
    ages.onReply(sentAt, sentAt + 5000)
    return { at: sentAt + 5000, per }
  }
  return { clock, ages, roundTrip }
}

t.test('a grant is late after a twentieth of its period, or while nothing is known of log time', async (t) => {
  const { clock, ages, roundTrip } = start()
  t.ok(ages.isLate({ at: 5000, per: 1e9 }))
  roundTrip(2)
  const grant = roundTrip(45)
  t.notOk(ages.isLate(grant))
  clock.time += 6
  t.ok(ages.isLate(grant))
})

t.test('a command that was held up on its way to the leader does not make fresh grants late', async (t) => {
  const { clock, ages, roundTrip } = start()
  roundTrip(2)
  clock.time = 800
  ages.onReply(10, 5798)
  t.notOk(ages.isLate({ at: 5798, per: 1000 }))
})

t.test('only ten slow round trips, one after the other, make an older grant acceptable', async (t) => {
  const { clock, ages, roundTrip } = start()
  clock.time = 300
  for (let command = 0; command < 100; command++) ages.onReply(0, 5000)
  t.ok(ages.isLate({ at: 5000, per: 1000 }), 'one delay of many commands is not a slow network')
  const lates = Array.from({ length: 10 }, () => ages.isLate(roundTrip(200, 500)))
  t.same(lates, [...Array(8).fill(true), false, false])
  roundTrip(2)
  t.ok(ages.isLate(roundTrip(200, 500)), 'one quick round trip restores the usual bound')
})

t.test('with a period of a second, a grant stays under 8% of it until the network has been slow for 9 s', async (t) => {
  const { clock, ages, roundTrip } = start()
  t.notOk(ages.isLate(roundTrip(70)))
  t.ok(ages.isLate(roundTrip(85)))
  while (clock.time < 9000) t.ok(ages.isLate(roundTrip(500)))
  while (clock.time < 12_000) roundTrip(500)
  t.notOk(ages.isLate(roundTrip(500)))
})
