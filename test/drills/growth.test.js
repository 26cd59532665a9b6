import t from 'tap'
import { takeWork } from '../support/count-work.js'

const { WaiterLoad } = await import('../support/waiter-load.js')
const { LARGE_STEPS } = await import('../support/large-steps.js')
const { fillWith, MIXES } = await import('../support/waiter-mixes.js')

const WAITERS = Number(process.env.WAITERS ?? 300)
const ROUNDS = 60

function workPerCommand(mix, size, seed) {
  const { crowd, step } = fillWith(mix, size, seed)
  let commands = 0
  crowd.around = (apply) => (commands++, apply())
  takeWork()
  for (let round = 0; round < ROUNDS; round++) step()
  return takeWork() / commands
}

for (const [mix, seed] of [...Object.keys(MIXES).map((mix) => [mix, 1]), ['random', 2], ['random', 3]]) {
  t.test(`${mix} (seed ${seed}): ten times the waiters cost at most twice the work for a command`, async (t) => {
    const [few, many] = [WAITERS, 10 * WAITERS].map((size) => workPerCommand(mix, size, seed))
    t.ok(many <= 2 * few, `${Math.round(few)} blocks, and then ${Math.round(many)}`)
  })
}

/** The most work in any of the first entries of the step, which are those that would do all of it if it were not spread. */
function workOfLargestEntry(build, size) {
  const crowd = new WaiterLoad()
  const { step } = build(crowd, size)
  crowd.do({ type: 'set-limits', limits: { workPerEntry: 32 } })
  let [largest, entries] = [0, 0]
  crowd.around = (apply) => {
    if (entries++ >= 4) return apply()
    takeWork()
    const notices = apply()
    largest = Math.max(largest, takeWork())
    return notices
  }
  step()
  for (let more = 0; more < 2; more++) crowd.apply()
  return largest
}

for (const [name, build] of Object.entries(LARGE_STEPS)) {
  t.test(`${name}: ten times the records cost at most twice the work for an entry`, async (t) => {
    const [few, many] = [WAITERS, 10 * WAITERS].map((size) => workOfLargestEntry(build, size))
    t.ok(many <= 2 * few, `${few} blocks, and then ${many}`)
  })
}
