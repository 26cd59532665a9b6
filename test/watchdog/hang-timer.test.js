import t from 'tap'
import { HangTimer } from '#src/watchdog/hang-timer.js'
import { usageBetween } from '#src/watchdog/scheduling.js'

const SPARE = { neededForQuorum: false, rank: 2 }

/** The usage of one second in which each thread, the main one first, was in one state and ran and waited so long. */
function secondOf(...threads) {
  const sample = (seconds) => ({
    pid: 1,
    at: 1000 * seconds,
    threads: new Map(
      threads.map(([state, cpuMs = 0, waitMs = 0], at) => [
        at + 1,
        { state, cpuMs: cpuMs * seconds, waitMs: waitMs * seconds },
      ]),
    ),
  })
  return usageBetween(sample(1), sample(2))
}

function secondsUntilHung(usage, phase = 'serving', standing = SPARE) {
  const timer = new HangTimer()
  for (let seconds = 1; seconds < 10_000; seconds++) {
    timer.charge(1000, usage, phase)
    if (timer.isHung(standing)) return seconds
  }
  return Infinity
}

const [SPINNING, STOPPED, BLOCKED] = [secondOf(['R', 1000], ['S']), secondOf(['T'], ['T']), secondOf(['S'], ['D'])]

t.test('only the time in which a node could have answered counts against it', async (t) => {
  const cases = {
    'a busy loop': [SPINNING, 12],
    'a stopped process': [STOPPED, 12],
    'a stuck disk': [BLOCKED, 12],
    'a system without /proc': [secondOf(), 12],
    'a busy loop that is throttled to a quarter': [secondOf(['R', 250], ['S']), 48],
    'a node that waits for a processor half of the time': [secondOf(['S', 0, 500], ['S']), 24],
    'a main thread that never gets a processor': [secondOf(['R'], ['S']), Infinity],
    'a main thread that waits for a starved helper': [secondOf(['S'], ['R']), Infinity],
    'a main thread that waits for a spinning helper': [secondOf(['S'], ['R', 1000]), 12],
  }
  for (const [name, [usage, seconds]] of Object.entries(cases)) t.equal(secondsUntilHung(usage), seconds, name)
})

t.test('a node that starts may work for five minutes, but may not stand still', async (t) => {
  const secondsIn = (phase) => [SPINNING, BLOCKED, STOPPED].map((usage) => secondsUntilHung(usage, phase))
  t.same(secondsIn('loading'), [300, 300, 12])
  t.same(secondsIn('replaying'), [300, 12, 12])
})

t.test('nodes that the majority needs get longer, and are killed one at a time', async (t) => {
  const byRank = (usage) => [0, 1, 2].map((rank) => secondsUntilHung(usage, 'serving', { neededForQuorum: true, rank }))
  t.same([SPINNING, BLOCKED, STOPPED].map(byRank), [
    [36, 42, 48],
    [36, 42, 48],
    [12, 18, 24],
  ])
})
