// Refuses settings that a run could follow, but that almost surely do not mean what their author had in mind.
import { quote } from '../../api/errors.js'
import { type Use, usedNameOf, type Workflow } from '../../api/workflow.js'
import { DefinitionError, type Path } from '../definition-error.js'
import { fanOutOf, pathOf, type TaskNode } from './graph.js'

export function checkLikelyMistakes({ input, uses }: Workflow, steps: TaskNode[]): void {
  checkFixedNames(uses, ['uses'])
  for (const step of steps) {
    checkUnits(step)
    checkPause(step)
    checkChildInput(step)
    // Release 0.1.0 accepted any name. It had neither `input` nor `forEach`, so its files stay valid.
    if (input ?? fanOutOf(step)) checkFixedNames(step.task.uses, pathOf(step, 'uses'))
  }
}

/** These waits often last for days, so somebody who writes `sleep: 30` seldom means 30 milliseconds. */
function checkUnits(step: TaskNode): void {
  const { sleep, every, timeout, waitFor, until } = step.task
  const waits = { sleep, every, timeout: (waitFor ?? until) === undefined ? undefined : timeout }
  for (const [key, wait] of Object.entries(waits)) {
    const count = typeof wait === 'object' ? NaN : Number(wait)
    if (count > 0)
      throw new DefinitionError(pathOf(step, key), `${count} needs a unit, as in ${count}ms, ${count}s or ${count}d`)
  }
}

/** A person or a signal sets the pace of its own task. A worker or a child run would repeat hundreds of times a second. */
function checkPause(step: TaskNode): void {
  const { until, every, user, waitFor } = step.task
  if (until !== undefined && (every ?? user ?? waitFor) === undefined)
    throw new DefinitionError(
      pathOf(step, 'until'),
      'it needs every, the pause between iterations, such as every: 30s; write every: 0 to repeat without a pause',
    )
}

/** The child would get an input with one field named `cel`. */
function checkChildInput(step: TaskNode): void {
  const { input } = step.task
  if (typeof input === 'object' && Object.keys(input).join() === 'cel')
    throw new DefinitionError(pathOf(step, 'input'), 'it is always an expression, so write it without { cel: }')
}

/** An expression without `cel` would be one fixed name, so all runs would silently share one lock. */
function checkFixedNames(uses: Use[] | undefined, path: Path): void {
  uses?.forEach((use, at) => {
    const name = usedNameOf(use)
    if (typeof name === 'string' && /(^|[{+(]\s*)((input|output|item)[.[]|item\s*($|[})+]))/.test(name))
      throw new DefinitionError(
        [...path, at],
        `every run would use the same name, ${quote(name)}; to compute a name, write { cel: EXPRESSION }, ` +
          `as in { cel: '"customer-" + input.id' }`,
      )
  })
}
