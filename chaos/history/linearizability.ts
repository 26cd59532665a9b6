import { callText } from './format.js'
import { type Finding, groupBy, type Operation } from './operation.js'
import { linearize, type Step } from './search.js'

export const DEFAULT_SEARCH_LIMIT = 2_000_000
const CONTEXT = { before: 14, after: 5 }

/** A sequential specification of the behaviour that is allowed on one key. */
export interface Model<State extends object = object> {
  initial: State
  /**
   * Turns the key's operations into steps. The model sees all operations at once, so that it can decide in advance what
   * the search would otherwise have to guess.
   */
  steps(operations: Operation[]): Step<State>[]
}

/** Makes a step that takes effect at some point between the operation's call and its return. */
export function during<State extends object>(operation: Operation, apply: Step<State>['apply']): Step<State> {
  return { call: operation.call, return: operation.return, operation, apply }
}

/** Makes a step that takes effect at exactly the given time. */
export function atMoment<State extends object>(
  at: number,
  operation: Operation,
  apply: Step<State>['apply'],
): Step<State> {
  return { call: at, return: at, operation, apply }
}

/**
 * Checks that the operations are linearizable. Keys are independent, so each key is searched separately and yields at
 * most one finding.
 */
export function checkLinearizable(model: Model, operations: Operation[], limit = DEFAULT_SEARCH_LIMIT): Finding[] {
  const check = 'linearizability'
  return [...groupBy(operations, ({ key }) => key)].flatMap(([key, ofKey]): Finding[] => {
    const outcome = linearize(model.initial, model.steps(ofKey), limit)
    if (outcome.verdict === 'linearizable') return []
    if (outcome.verdict === 'undecided') {
      const message = `the search of key ${JSON.stringify(key)} gave up after ${limit} positions; raise --search-limit`
      return [{ kind: 'undecided', check, message, culprits: [], context: [] }]
    }
    const { operation, reason } = outcome
    const message = `no order of the calls on key ${JSON.stringify(key)} explains ${callText(operation)}: ${reason}`
    const at = Number.isFinite(operation.return) ? operation.return : operation.call
    return [{ kind: 'violation', check, message, at, culprits: [operation], context: around(operation, at, ofKey) }]
  })
}

/**
 * Picks the calls to show with a violation: the calls that ended nearest to the culprit, and the latest grants that may
 * still have been held, however long ago they were granted.
 */
function around(culprit: Operation, at: number, operations: Operation[]): Operation[] {
  const endOf = (operation: Operation): number => (operation.return === Infinity ? operation.call : operation.return)
  const byEnd = operations.toSorted((a, b) => endOf(a) - endOf(b))
  const earlier = byEnd.filter((operation) => endOf(operation) <= at)
  const later = byEnd.filter((operation) => endOf(operation) > at && operation.call <= at)
  const released = new Set(earlier.filter(({ output }) => output.released).map(({ input }) => input.fence))
  const held = earlier.filter(({ output }) => Number(output.until) >= culprit.call && !released.has(output.fence))
  const near = [...held.slice(-CONTEXT.after), ...earlier.slice(-CONTEXT.before), ...later.slice(0, CONTEXT.after)]
  return [...new Set([culprit, ...near])].sort((a, b) => a.call - b.call)
}
