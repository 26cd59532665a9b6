// Runs wait for three signals, which clients send early, late and repeatedly. Each id must count once, in order.
import type { Run } from '../../../../src/client/index.js'
import type { StepContext } from '../workload.js'
import { demand, type RunRecord, succeeded } from './run-record.js'
import { runWorkload } from './run-workload.js'
import { attempt, retry } from './serving.js'

const SIGNAL = 'go'
/** The signal that is meant for one of these tasks has the task's name as its id. */
const WAITS = ['first', 'second', 'third']
const MAX_DELAY_MS = 600
const REPEATED_SHARE = 0.4

/** Sends each signal once the one before it has been acknowledged. Every call has a body of its own. */
async function sendAll({ client, caller, random }: StepContext, run: Run): Promise<void> {
  for (const id of WAITS.flatMap((wait) => (random() < REPEATED_SHARE ? [wait, wait] : [wait]))) {
    const body = caller.now()
    if (!(await caller.call(run.id, 'signal', { id, body }, () => client.signalRun(run.id, SIGNAL, body, { id }))))
      return
  }
}

function checkWait(run: RunRecord, id: string): void {
  const sends = run.operations.filter(({ f, input }) => f === 'signal' && input.id === id)
  const consumed = sends.find(({ input }) => input.body === run.output[id])
  demand(consumed, run.result, `the ${id} wait did not get the ${id} signal`)
  demand(consumed.status !== 'fail', consumed, 'a signal that was not applied was consumed')
  demand(consumed.output.duplicate !== true, consumed, 'a duplicate signal was consumed')
  for (const send of succeeded(sends, 'signal')) {
    const isReplaced = send.return < consumed.call || (send !== consumed && send.output.duplicate === false)
    demand(!isReplaced, send, 'an acknowledged signal was lost, or its id counted twice')
  }
}

export const signals = runWorkload({
  workflows: [
    {
      workflow: 'signals',
      tasks: {
        prepare: { retry },
        // The signals that come before the end of this sleep are early, so the run must keep them.
        delay: { after: 'prepare', sleep: { cel: 'input.ms' } },
        first: { after: 'delay', waitFor: SIGNAL },
        second: { after: 'first', waitFor: SIGNAL },
        third: { after: 'second', waitFor: SIGNAL },
      },
    },
  ],
  handlers: { prepare: attempt },
  drawInput: (random) => ({ ms: random() < 0.3 ? 0 : Math.round(random() * MAX_DELAY_MS) }),
  advance: sendAll,
  checkRun: (run) => WAITS.forEach((id) => checkWait(run, id)),
})
