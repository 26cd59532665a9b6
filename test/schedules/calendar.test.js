import t from 'tap'
import { MAX_RANGES, withRange } from '#src/machine/schedules/handled-ticks.js'
import { calendarOf } from '#src/service/schedules/calendar.js'
import { iso } from '../support/schedules.js'

function ticksOf(cron, timezone, from, count) {
  let time = Date.parse(`${from}Z`)
  return Array.from({ length: count }, () => (time = calendarOf({ cron, timezone }).after(time)))
}

const [NEW_YORK, BERLIN] = ['America/New_York', 'Europe/Berlin']
const CHANGES = {
  'a time that does not exist fires when the gap ends': [
    '30 2 * * *',
    NEW_YORK,
    '03-13T12:00',
    '03-14T07:00 03-15T06:30',
  ],
  'so does such a time in a list': ['30 2,14 * * *', BERLIN, '03-27T20:00', '03-28T01:00 03-28T12:30'],
  'a midnight that does not exist': ['0 0 * * *', 'America/Santiago', '09-04T12:00', '09-05T04:00 09-06T03:00'],
  'a gap of half an hour': ['15 2 * * *', 'Australia/Lord_Howe', '10-02T12:00', '10-02T15:30 10-03T15:15'],
  'a time that occurs twice fires once': ['30 1 * * *', NEW_YORK, '11-06T12:00', '11-07T05:30 11-08T06:30'],
  'also in a list': ['30 2,14 * * *', BERLIN, '10-30T20:00', '10-31T00:30 10-31T13:30'],
  'also when asked during the repeated hour': ['30 1 * * *', NEW_YORK, '11-07T06:10', '11-08T06:30 11-09T06:30'],
  'an interval goes on in spring': ['*/30 * * * *', NEW_YORK, '03-14T06:10', '03-14T06:30 03-14T07:00 03-14T07:30'],
  'an interval goes on in autumn': ['*/30 * * * *', NEW_YORK, '11-07T05:10', '11-07T05:30 11-07T06:00 11-07T06:30'],
}

for (const [name, [cron, timezone, from, expected]] of Object.entries(CHANGES)) {
  t.test(`daylight saving time: ${name}`, async (t) => {
    const ticks = ticksOf(cron, timezone, `2027-${from}`, expected.split(' ').length)
    t.equal(ticks.map((tick) => iso(tick).slice(5)).join(' '), expected)

    const around = ticksOf(cron, timezone, iso(ticks[0] - 3 * 86_400_000), 160)
    const calendar = calendarOf({ cron, timezone })
    const wrong = around.slice(2, -1).filter((tick, at) => {
      const times = [tick, tick + 999, tick + 1000, around[at + 3] - 1]
      return times.some((time) => calendar.countBack(time, 1) !== tick || calendar.countBack(time, 3) !== around[at])
    })
    t.same(wrong.map(iso), [], 'counting back finds the same ticks')
  })
}

t.test('rare dates, nicknames and the turn of a year are understood', async (t) => {
  t.same(ticksOf('0 0 29 2 *', 'UTC', '2096-03-01T00:00', 1).map(iso), ['2104-02-29T00:00'])
  t.same(ticksOf('@daily', BERLIN, '2027-01-01T12:00', 1).map(iso), ['2027-01-01T23:00'])
  t.same(ticksOf('0 22 * * *', NEW_YORK, '2027-01-01T01:00', 1).map(iso), ['2027-01-01T03:00'])
})

t.test('the ranges of handled ticks stay few, forget nothing, and keep the way back from a jump', async (t) => {
  let ranges = []
  const starts = [0, 10, 100, 300, 320, 500, 700, 900, 1100, 1300, 1500, 1503]
  for (const start of starts) ranges = withRange(withRange(ranges, [start, start + 1]), [start + 1, start + 2])
  const has = (time) => ranges.some(([from, until]) => time >= from && time < until)
  t.equal(ranges.length, MAX_RANGES)
  t.ok(starts.every((start) => has(start) && has(start + 1)))
  t.notOk(has(1502))
})
