// Runs hold one lock for their whole length, and clients take the same lock. No two of them may hold it at once.
import { fenceOf, type Finding, groupBy, numberIn, type Operation } from '../../../history/operation.js'
import { holdAll, holdOnce } from '../holding.js'
import type { Workload } from '../workload.js'
import { demand, findingsOf, recordOf, succeeded } from './run-record.js'
import { runWorkload } from './run-workload.js'
import { attempt, type Handlers, retry } from './serving.js'

const LOCK = 'run-lock'

/** A span of time during which a run or a client is certain to have held the lock. */
interface Hold {
  fence: number
  from: number
  until: number
  operation: Operation
}

const underLock: Handlers[string] = (context, task) => attempt(context, task, { runFence: task.runFence ?? 0 })

const runs = runWorkload({
  workflows: [{ workflow: LOCK, uses: { lock: LOCK }, tasks: { enter: { retry }, leave: { retry, after: 'enter' } } }],
  handlers: { enter: underLock, leave: underLock },
  checkRun(run) {
    const entered = run.accepted('enter')
    run.accepted('leave')
    run.demandOrder(entered, run.attempts('leave'))
    for (const one of [...run.attempts('enter'), ...run.attempts('leave')]) {
      const { runFence } = one.input
      demand(runFence && runFence === entered.input.runFence, one, 'the run did not hold one grant throughout')
    }
  },
})

function holdsOfRuns(operations: Operation[]): Hold[] {
  return [...groupBy(operations, ({ key }) => key).values()].flatMap((ofRun) => {
    const run = recordOf(ofRun)
    if (!run) return []
    const operation = run.accepted('enter')
    const fence = numberIn(operation.input, 'runFence')
    return [{ fence, from: operation.call, until: run.accepted('leave').return, operation }]
  })
}

function holdsOfClients(operations: Operation[]): Hold[] {
  const releasedAt = new Map(
    operations.filter(({ f }) => f === 'release').map(({ input, call }) => [input.fence, call]),
  )
  const grants = [...succeeded(operations, 'acquire'), ...succeeded(operations, 'try')]
  return grants
    .filter(({ output }) => 'fence' in output)
    .map((operation) => {
      const fence = fenceOf(operation)
      const until = Math.min(numberIn(operation.output, 'until'), releasedAt.get(fence) ?? Infinity)
      return { fence, from: operation.return, until, operation }
    })
    .filter(({ from, until }) => from < until)
}

/** In the order of their fences, each hold must end before the next begins. */
function checkHolds(operations: Operation[]): Finding[] {
  const holds = [...holdsOfRuns(operations), ...holdsOfClients(operations)].sort((a, b) => a.fence - b.fence)
  return holds.flatMap(({ fence, from, operation }, at) => {
    const previous = holds[at - 1]
    if (!previous) return []
    return findingsOf([previous.operation], () => {
      demand(previous.fence < fence, operation, `two holders had fence ${fence}`)
      demand(previous.until <= from, operation, `fence ${fence} held the lock before fence ${previous.fence} let go`)
    })
  })
}

export const runLock: Workload = {
  check(operations) {
    // A hold can be read only from a run whose results are right.
    const findings = runs.check(operations)
    return findings.length > 0 ? findings : checkHolds(operations)
  },
  tasks: [...runs.tasks, (context) => holdOnce(context, LOCK, context.client.lock(LOCK))],
  verify: async (context) =>
    context.epoch > 0 || ((await runs.verify(context)) && holdAll(context, LOCK, context.client.lock(LOCK), 1)),
}
