import { printTable, spread } from '../support/figures.js'

export const WAITING = [10_000, 100_000]

/** The parts that `--figures` can name. */
export const WORKFLOW_PARTS = ['tasks', 'waitingRuns']

export const WORKFLOW_FIGURES = {
  tasks: { title: 'no-op tasks a second' },
  journalled: { title: 'the same with a journal' },
  writes: { title: 'durable writes a second, on that cluster' },
  share: { title: 'tasks / writes' },
  memory: { title: `memory of the largest node with ${WAITING[1]} waiting runs, MB` },
  cost: { title: `CPU for a task, beside ${WAITING[1]} waiting runs / beside ${WAITING[0]}` },
}

export function printWorkflows(samples) {
  const rows = Object.entries(WORKFLOW_FIGURES).flatMap(([figure, { title }]) => {
    const values = samples.filter((one) => one.figure === figure).map(({ value }) => value)
    return values.length === 0 ? [] : [[title, spread(values)]]
  })
  printTable([['median (range)', 'Petrel'], ...rows])
}
