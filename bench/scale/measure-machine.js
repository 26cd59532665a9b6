// Measures one case of mixes.js, and prints the result as JSON. Times are the main thread's processor time.
import { openSync, readSync } from 'node:fs'
import { keepYoungGenerationSmall, tuneForServing } from '#src/node/v8-tuning.js'
import { LARGE_STEPS } from '../../test/support/large-steps.js'
import { WaiterLoad } from '../../test/support/waiter-load.js'
import { fillWith } from '../../test/support/waiter-mixes.js'
import { median, times } from '../support/figures.js'

const TURNS = 9
const ROUNDS_IN_A_TURN = 200
const DAY_MS = 86_400_000

const [schedstat, text] = [openSync('/proc/thread-self/schedstat'), Buffer.alloc(64)]

/** Linux brings the thread's figure up to date when the process asks for its own usage. */
function ranMs() {
  process.cpuUsage()
  return parseInt(text.toString('latin1', 0, readSync(schedstat, text, 0, text.length, 0))) / 1e6
}

/** Times each entry from now on, with the encoding of the rows that it changed, which a node does in the same turns. */
function timeEntries(crowd) {
  const tally = { entries: 0, totalMs: 0, longestMs: 0 }
  crowd.machine.store.takeChanges()
  crowd.around = (apply) => {
    const began = ranMs()
    const notices = apply()
    crowd.machine.store.takeChanges()
    const ms = ranMs() - began
    tally.entries++
    tally.totalMs += ms
    tally.longestMs = Math.max(tally.longestMs, ms)
    return notices
  }
  return tally
}

/**
 * The two sizes are measured in turn, so that noise affects both alike. At the end, every client of the larger size
 * dies at once.
 */
function mix(name, waiters, seed) {
  const sides = [waiters / 10, waiters].map((size) => fillWith(name, size, seed))
  const tallies = sides.map(({ crowd }) => timeEntries(crowd))
  const turns = times(TURNS, () =>
    sides.map(({ step }, at) => {
      const before = { ...tallies[at] }
      times(ROUNDS_IN_A_TURN, step)
      return (1000 * (tallies[at].totalMs - before.totalMs)) / (tallies[at].entries - before.entries)
    }),
  )
  const { crowd } = sides[1]
  crowd.elapse(DAY_MS)
  crowd.drain()
  if (crowd.machine.counts.waiters > 0) throw new Error('waiters outlasted their leases')
  const [few, many] = [0, 1].map((at) => median(turns.map((turn) => turn[at])))
  return { few, many, ratio: median(turns.map(([a, b]) => b / a)), longestMs: tallies[1].longestMs }
}

function step(name, size) {
  const crowd = new WaiterLoad()
  const scene = LARGE_STEPS[name](crowd, size)
  const tally = timeEntries(crowd)
  scene.step()
  crowd.drain()
  scene.check()
  return tally
}

keepYoungGenerationSmall()
tuneForServing()
const [kind, name, ...numbers] = process.argv.slice(2)
console.log(JSON.stringify({ mix, step }[kind](name, ...numbers.map(Number))))
