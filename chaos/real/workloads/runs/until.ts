// Runs repeat a task, which adds its result to a list, until the list is long enough. Each iteration must count once,
// and must wait for the pause after the one before it.
import { numberIn } from '../../../history/operation.js'
import { demand } from './run-record.js'
import { runWorkload } from './run-workload.js'
import { attempt, retry } from './serving.js'

const MAX_ITERATIONS = 4
const EVERY_MS = 150

export const until = runWorkload({
  workflows: [
    {
      workflow: 'until',
      tasks: { poll: { retry, until: 'size(output.poll) >= input.times', every: `${EVERY_MS}ms` } },
    },
  ],
  handlers: {
    poll: async (context, task) => [...((task.output.poll ?? []) as unknown[]), await attempt(context, task)],
  },
  drawInput: (random) => ({ times: 1 + Math.floor(random() * MAX_ITERATIONS) }),
  checkRun(run) {
    const times = numberIn(run.start.input, 'times')
    for (const one of run.attempts('poll'))
      demand(numberIn(one.input, 'iteration') <= times, one, 'a task was repeated after its condition held')
    for (const [at, value] of run.list('poll', times).entries()) {
      const accepted = run.accepted('poll', { iteration: at + 1 }, value)
      run.demandOrder(accepted, run.attempts('poll', { iteration: at + 2 }), EVERY_MS)
    }
  },
})
