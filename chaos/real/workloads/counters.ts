// Clients add to a counter and read it. Each addition must count exactly once, and no read may be stale.
import type { Protocol } from '../../../src/client/index.js'
import { atMoment, during, type Model } from '../../history/linearizability.js'
import { fenceOf, inFenceOrder, numberIn, type Operation } from '../../history/operation.js'
import type { Step } from '../../history/search.js'
import type { StepContext, Workload } from './workload.js'

export const COUNTER_PROTOCOL: Protocol = {
  protocol: 'counter',
  places: { count: 0 },
  actions: { add: { give: 'count' } },
}

export interface Counter {
  value: number
  /** The number of confirmed additions that have been placed so far. */
  added: number
  /**
   * The number of additions with an unknown outcome that no read has needed yet. Such additions are interchangeable, so
   * a count saves the search from trying every subset of them.
   */
  doubts: number
}

export const counterModel: Model<Counter> = {
  initial: { value: 0, added: 0, doubts: 0 },
  steps: (operations) => [
    ...inFenceOrder(operations).map(confirmedAdd),
    ...operations.filter(({ f, status }) => f === 'add' && status === 'unknown').map(doubtfulAdd),
    ...operations.filter(({ f, status }) => f === 'read' && status === 'ok').map(confirmedRead),
  ],
}

function confirmedAdd(operation: Operation, rank: number): Step<Counter> {
  return during(operation, ({ value, added, doubts }) =>
    added === rank ? { value: value + 1, added: added + 1, doubts } : `a fence below ${fenceOf(operation)} comes later`,
  )
}

function doubtfulAdd(operation: Operation): Step<Counter> {
  return atMoment(operation.call, operation, (counter) => ({ ...counter, doubts: counter.doubts + 1 }))
}

function confirmedRead(operation: Operation): Step<Counter> {
  const seen = numberIn(operation.output, 'value')
  const step = during<Counter>(operation, (counter) => {
    const { value, added, doubts } = counter
    if (seen < value) return `it read ${seen} when the count had reached ${value}`
    if (seen > value + doubts) return `it read ${seen} when the count was at most ${value + doubts}`
    return seen === value ? counter : { value: seen, added, doubts: doubts - (seen - value) }
  })
  return { ...step, observes: true, missed: ({ value }) => seen < value }
}

async function add({ client, caller, epoch }: StepContext): Promise<void> {
  const key = `counter-${epoch}`
  if (await caller.ensureSession(key, COUNTER_PROTOCOL))
    await caller.call(key, 'add', {}, () => client.action(key, 'add').fire())
}

async function read({ client, caller, epoch }: StepContext): Promise<boolean> {
  const key = `counter-${epoch}`
  const look = async () => ({ value: numberIn((await client.getSession(key)).marking, 'count') })
  return (await caller.ensureSession(key, COUNTER_PROTOCOL)) && (await caller.call(key, 'read', {}, look)) !== undefined
}

// Reading is a separate task, so that reads continue on a node that is cut off, where writes block.
export const counters: Workload = { model: counterModel, tasks: [add, read], verify: read }
