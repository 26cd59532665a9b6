import type { Holdable } from '../../../src/client/index.js'
import type { Model } from '../../history/linearizability.js'
import type { Operation } from '../../history/operation.js'
import type { Step } from '../../history/search.js'
import { holdAll, holdOnce } from './holding.js'
import { tokenModel, type Tokens } from './token-model.js'
import type { StepContext, Workload } from './workload.js'

type Pair = Record<'a' | 'b', Tokens>

const CHOICES = ['a', 'b', 'ab', 'ba']
const namesBoth = ({ input }: Operation): boolean => String(input.locks).length === 2
const lock = tokenModel(1, namesBoth)

/**
 * Builds the steps for one of the two locks. A request for both locks counts as a request on each. Its refusal is left
 * out, because a refusal does not say which lock was held.
 */
function stepsOn(name: keyof Pair, operations: Operation[]): Step<Pair>[] {
  const own = operations
    .filter(({ f, input }) => f === 'release' || String(input.locks).includes(name))
    .filter((operation) => !(operation.output.refused && namesBoth(operation)))
  return lock.steps(own).map((step) => ({
    call: step.call,
    return: step.return,
    operation: step.operation,
    observes: step.observes,
    apply(pair) {
      const next = step.apply(pair[name])
      if (typeof next === 'string') return `on ${name}, ${next}`
      return next === pair[name] ? pair : { ...pair, [name]: next }
    },
  }))
}

const model: Model<Pair> = {
  initial: { a: lock.initial, b: lock.initial },
  steps: (operations) => [...stepsOn('a', operations), ...stepsOn('b', operations)],
}

const keyOf = ({ epoch }: StepContext): string => `pair-${epoch}`
const allOf = (context: StepContext, locks: string): Holdable =>
  context.client.all([...locks].map((name) => context.client.lock(keyOf(context) + name)))

/** This workload has two locks under one key. Clients request them singly, and together in either order. */
export const pairs: Workload = {
  model,
  tasks: [
    (context) => {
      const locks = CHOICES[Math.floor(context.random() * CHOICES.length)] ?? 'ab'
      return holdOnce(context, keyOf(context), allOf(context, locks), { locks })
    },
  ],
  verify: (context) => holdAll(context, keyOf(context), allOf(context, 'ab'), 1, { locks: 'ab' }),
}
