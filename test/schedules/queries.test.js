import t from 'tap'
import { ScheduleQueries } from '#src/service/schedules/schedule-queries.js'

t.test('costly cron lines take a quarter of the time, and do not hold up another caller', async (t) => {
  let now = 0
  const timers = []
  const clock = {
    now: () => now,
    after: (ms, callback) => timers.push({ ms, callback }),
    soon: (callback) => timers.push({ ms: 0, callback }),
  }
  const queries = new ScheduleQueries(undefined, clock, () => now)
  const [greedy, other] = [{}, {}]
  let answeredAt
  for (let count = 0; count < 100; count++) queries.inTurn(greedy, () => (now += 20))
  queries.inTurn(other, () => (answeredAt = now))
  for (const { ms, callback } of timers) {
    now += ms
    callback()
  }
  t.same({ answeredAt, now }, { answeredAt: 80, now: 8000 })
})
