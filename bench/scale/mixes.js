// Measures the state machine alone: the cost of a command among many kinds of waiters, and of the entries of a large
// step.
import { execFileSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { LARGE_STEPS } from '../../test/support/large-steps.js'
import { MIXES } from '../../test/support/waiter-mixes.js'
import { rounded } from '../support/figures.js'

const MEASURE = fileURLToPath(new URL('measure-machine.js', import.meta.url))
const RANDOM_SEEDS = [1, 2, 3, 4]

/** Each case has a process of its own, so that it does not pay for collecting another's garbage. */
const measure = (...args) => JSON.parse(execFileSync(process.execPath, [MEASURE, ...args], { encoding: 'utf8' }))

export function mixes({ waiters }) {
  const cases = Object.keys(MIXES).flatMap((mix) => (mix === 'random' ? RANDOM_SEEDS : [1]).map((seed) => [mix, seed]))
  return cases.map(([mix, seed]) => {
    const { few, many, ratio, longestMs } = measure('mix', mix, waiters, seed)
    const costs = `${rounded(few)} µs among ${rounded(waiters / 10)}; ${rounded(many)} µs among ${rounded(waiters)}`
    const name = mix === 'random' ? `random, seed ${seed}` : mix
    return [name, `${costs}; ratio ${ratio.toFixed(2)}; longest entry ${rounded(longestMs)} ms`]
  })
}

export function steps({ waiters }) {
  return Object.keys(LARGE_STEPS).map((name) => {
    const { entries, longestMs } = measure('step', name, waiters)
    return [name, `${rounded(entries)} entries; the longest ${rounded(longestMs)} ms`]
  })
}
