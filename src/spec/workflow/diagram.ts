// Draws a workflow's net, with each task described in the words of its file instead of by the net's guards.
import type { Computed, Task, Use } from '../../api/workflow.js'
import type { Diagram } from '../../petri/diagram.js'
import { diagramOfProtocol } from '../diagram.js'
import { compileWorkflow } from './net.js'
import type { CheckedWorkflow } from './read.js'

/** The keys of a task that its box shows. The arcs of the net show the others that matter to its order. */
const SHOWN_KEYS = [
  ...(['join', 'when', 'user', 'sleep', 'waitFor', 'run', 'forEach', 'concurrency'] as const),
  ...(['until', 'every', 'maxRepeats', 'timeout', 'attemptTimeout'] as const),
]

const describeValue = (value: string | number | boolean | Computed): string =>
  typeof value === 'object' ? value.cel : String(value)

const describeUses = (uses: Use[] = []): string[] =>
  uses.map((use) => {
    const settings = Object.entries(use).map(([key, value]) => `${key} ${describeValue(value)}`)
    return `uses: ${settings.join(', ')}`
  })

function notesOn(task: Task): string[] {
  const settings = SHOWN_KEYS.flatMap((key) => {
    const value = task[key]
    if (value === undefined) return []
    const isTime = typeof value === 'object' && 'until' in value
    return `${key}: ${isTime ? `until ${describeValue(value.until)}` : describeValue(value)}`
  })
  return [...settings, ...describeUses(task.uses)]
}

export function diagramOfWorkflow(workflow: CheckedWorkflow): Diagram {
  const diagram = diagramOfProtocol(compileWorkflow(workflow))
  const notes = new Map(
    workflow.steps.map(({ name, task, undoes }) => [
      name,
      [...(undoes ? [`undoes ${undoes.name}`] : []), ...notesOn(task)],
    ]),
  )
  return {
    ...diagram,
    notes: describeUses(workflow.definition.uses).map((use) => `the whole run ${use}`),
    steps: diagram.steps.map((step) => ({ ...step, notes: notes.get(step.name) ?? [] })),
  }
}
