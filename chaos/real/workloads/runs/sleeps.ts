// Runs sleep between two tasks. No sleep may end early, whatever happens to the leader or to the wall clocks.
import { numberIn } from '../../../history/operation.js'
import { runWorkload } from './run-workload.js'
import { attempt, retry } from './serving.js'

const MAX_SLEEP_MS = 1200

export const sleeps = runWorkload({
  workflows: [
    {
      workflow: 'sleeps',
      tasks: {
        before: { retry },
        nap: { after: 'before', sleep: { cel: 'input.ms' } },
        woken: { retry, after: 'nap' },
      },
    },
  ],
  handlers: { before: attempt, woken: attempt },
  drawInput: (random) => ({ ms: Math.round(random() * MAX_SLEEP_MS) }),
  checkRun(run) {
    run.accepted('woken')
    run.demandOrder(run.accepted('before'), run.attempts('woken'), numberIn(run.start.input, 'ms'))
  },
})
