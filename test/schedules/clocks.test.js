import t from 'tap'
import { DAY, HOUR, iso, MINUTE, setUpSchedules } from '../support/schedules.js'

const TIMINGS = [{ cron: '0 * * * *', timezone: 'Europe/Berlin' }, { every: '1h' }]
const on = (day, ...hours) => hours.map((hour) => `${day}T${hour}:00`)

t.test('each tick starts one run while leaders crash', async (t) => {
  const { cluster, create, ticks, view } = await setUpSchedules('2027-01-01T00:00')
  await create({ every: '1s' })
  for (let round = 0; round < 12; round++) {
    const leader = await cluster.elected()
    // The leader dies at a different point of a tick's way through the log in each round.
    const { index } = leader.replica.raft.log.last
    await cluster.until(() => leader.replica.raft.log.last.index > index)
    await cluster.run(round / 5)
    leader.crash()
    await cluster.elected(leader)
    await cluster.await(leader.start())
    await cluster.run(1500)
  }
  const first = Date.parse(`${ticks[0]}Z`)
  t.ok(ticks.length > 20)
  t.same(
    ticks,
    ticks.map((_, at) => iso(first + 1000 * at)),
  )
  t.match(await view(), { skipped: 0, missed: 0 })
})

t.test('a daily schedule starts one run on each day on which the clocks change', async (t) => {
  const { create, jumpTo, ticks, view } = await setUpSchedules('2027-03-27T23:00')
  await create({ cron: '30 2 * * *', timezone: 'Europe/Berlin' })
  for (const time of ['00:30', '01:00', '01:30', '02:30']) await jumpTo(`2027-03-28T${time}`)
  t.same(ticks.splice(0), ['2027-03-28T01:00'])
  for (const time of ['30T00:30', '31T00:30', '31T01:00', '31T01:30', '31T02:30']) await jumpTo(`2027-10-${time}`)
  t.same(ticks, ['2027-10-30T00:30', '2027-10-31T00:30'])
  t.equal(iso((await view()).nextTick), '2027-11-01T01:30')
})

for (const timing of TIMINGS) {
  const name = JSON.stringify(timing)

  for (const [catchUp, hours] of [
    [undefined, ['05']],
    [0, []],
    [3, ['03', '04', '05']],
    [100, ['01', '02', '03', '04', '05']],
  ]) {
    t.test(`after an outage, catchUp ${catchUp} starts ${hours.length} of 5 ticks: ${name}`, async (t) => {
      const { create, outageUntil, ticks, view } = await setUpSchedules('2027-01-01T00:30')
      await create({ ...timing, catchUp })
      await outageUntil('2027-01-01T05:30')
      t.same(ticks, on('2027-01-01', ...hours))
      const { missed, missedIsExact, lastMissed, nextTick } = await view()
      t.same([missed, missedIsExact, iso(nextTick)], [5 - hours.length, true, '2027-01-01T06:00'])
      t.equal(lastMissed && lastMissed.until - lastMissed.from, missed * HOUR || null)
    })
  }

  t.test(`a clock that jumps years ahead and is corrected starts one stray run: ${name}`, async (t) => {
    const { create, jumpTo, ticks, view } = await setUpSchedules('2027-01-01T00:30')
    await create(timing)
    await jumpTo('2027-01-01T01:00')
    await jumpTo('2037-01-01T01:30')
    t.match(await view(), timing.cron ? { missed: 100, missedIsExact: false } : { missed: 3653 * 24 - 1 })
    for (const time of ['01:00', '01:30', '02:00']) await jumpTo(`2027-01-01T${time}`)
    await jumpTo('2037-01-01T01:30')
    await jumpTo('2027-01-01T02:30')
    await jumpTo('2027-01-01T03:00')
    t.same(ticks, ['2027-01-01T01:00', '2037-01-01T01:00', ...on('2027-01-01', '02', '03')])
  })

  t.test(`a clock that is set back repeats no tick: ${name}`, async (t) => {
    const { create, jumpTo, ticks } = await setUpSchedules('2027-01-01T00:30')
    await create(timing)
    for (const time of ['01:00', '02:00', '01:59:50', '02:00', '00:59', '01:00', '02:00'])
      await jumpTo(`2027-01-01T${time}`)
    await jumpTo('2017-01-01T00:30')
    for (const time of ['02:30', '03:00']) await jumpTo(`2027-01-01T${time}`)
    t.same(ticks, on('2027-01-01', '01', '02', '03'))
  })

  t.test(`a schedule that was created under a wrong clock recovers: ${name}`, async (t) => {
    const { create, jumpTo, ticks } = await setUpSchedules('2047-01-01T00:30')
    await create(timing)
    for (const time of ['00:30', '01:00']) await jumpTo(`2027-01-01T${time}`)
    t.same(ticks, ['2027-01-01T01:00'])
  })
}

for (const skew of [3000, 2 * MINUTE, 3650 * DAY]) {
  t.test(`leaders whose clocks differ by ${skew} ms repeat no tick, and a correct one goes on`, async (t) => {
    const { cluster, client, call, clock, create, ticks, now } = await setUpSchedules('2027-01-01T00:00')
    await create({ every: '1s' })
    clock.skews = { 2: skew, 3: -skew }
    const lead = async (id, ms) => {
      if (cluster.leader.id !== id) await call(client.admin.transferLeadership(`n${id}`))
      await cluster.run(ms)
    }
    for (let round = 0; round < 30; round++) await lead([1, 2, 3, 2, 1][round % 5], 1200)
    await lead(1, 5000)
    t.equal(new Set(ticks).size, ticks.length)
    t.ok(ticks.includes(iso(Math.floor(now() / 1000 - 1) * 1000)))
  })
}
