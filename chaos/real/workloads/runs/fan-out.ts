// Runs fan out over a list, to a worker's task or to child runs. Each item must give one result, in the list's order,
// and no more items may be open at once than the task's concurrency allows.
import { assertDefined } from '../../../../src/base/assert.js'
import type { WorkflowFile } from '../../../../src/client/index.js'
import { numberIn } from '../../../history/operation.js'
import { demand, type RunRecord } from './run-record.js'
import { runWorkload } from './run-workload.js'
import { attempt, retry } from './serving.js'

const CONCURRENCY = 2
const FAILING_SHARE = 0.1
const EACH = { forEach: 'range(input.count)', concurrency: CONCURRENCY }

const drawCount = (most: number) => (random: () => number) => ({ count: Math.floor(random() * (most + 1)) })

/** `values` has the result of each item, which an attempt at `task` must have given. `next` comes after them all. */
function checkItems(run: RunRecord, task: string, values: unknown[], next: string): void {
  const items = values.map((value, index) => {
    const attempts = run.attempts(task, { index })
    for (const one of attempts) demand(one.input.item === index, one, 'an item got the wrong element')
    // An item is certain to be open from when its first attempt begins until its accepted attempt ends.
    return { from: Math.min(...attempts.map(({ call }) => call)), accepted: run.accepted(task, { index }, value) }
  })
  run.accepted(next)
  for (const { from, accepted } of items) {
    const open = items.filter((other) => other.from <= from && from < other.accepted.return).length
    demand(open <= CONCURRENCY, accepted, `${open} items were open at once, and the concurrency is ${CONCURRENCY}`)
    run.demandOrder(accepted, run.attempts(next))
  }
}

export const forEach = runWorkload({
  workflows: [{ workflow: 'for-each', tasks: { each: { retry, ...EACH }, gather: { retry, after: 'each' } } }],
  handlers: {
    async each(context, task) {
      const value = await attempt(context, task, { item: Number(task.item) })
      // A retry makes an item end after the items that follow it.
      if (context.random() < FAILING_SHARE) throw new Error('this attempt fails on purpose')
      return value
    },
    gather: attempt,
  },
  drawInput: drawCount(6),
  checkRun: (run) => checkItems(run, 'each', run.list('each', numberIn(run.start.input, 'count')), 'gather'),
})

const CHILD: WorkflowFile = { workflow: 'child', retention: '1s', tasks: { inner: { retry } } }

export const children = runWorkload({
  workflows: [
    {
      workflow: 'parent',
      tasks: { spawn: { ...EACH, run: CHILD.workflow, input: 'item' }, collect: { retry, after: 'spawn' } },
    },
    CHILD,
  ],
  handlers: {
    // A child's attempts are recorded under its parent, so that the check sees the whole family.
    inner(context, task) {
      const { runId, index } = assertDefined(task.parent, 'the parent of a child run')
      return attempt(context, { ...task, runId, index }, { item: Number(task.input), child: task.runId })
    },
    collect: attempt,
  },
  drawInput: drawCount(3),
  checkRun(run) {
    const outputs = run.list('spawn', numberIn(run.start.input, 'count')) as ({ inner?: unknown } | null)[]
    for (const index of outputs.keys()) {
      const attempts = run.attempts('inner', { index })
      for (const one of attempts) demand(one.input.child === attempts[0]?.input.child, one, 'an item has two children')
    }
    checkItems(
      run,
      'inner',
      outputs.map((output) => output?.inner),
      'collect',
    )
  },
})
