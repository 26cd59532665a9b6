// The part of a workflow's net that undoes a run which has failed or was cancelled.
import type { ActionDefinition } from '../../api/protocol.js'
import { isUndoTask, originalOf, type TaskNode } from './graph.js'
import { placeOf, runningOf, sumOf, tokensIn } from './net-terms.js'

const ACTIVE = 'run.active'
const STOPPED = 'run.stopped'
const UNDOING = 'run.undoing'

/** Describes how a run stops, waits for its running tasks, and then undoes its done tasks, the latest first. */
export class UndoModel {
  readonly places = { [ACTIVE]: 1, [STOPPED]: 0, [UNDOING]: 0 }
  /** This guard holds until the run is stopped. It keeps ordinary tasks from beginning afterwards. */
  readonly isNotStopped = `${tokensIn(ACTIVE)} == 1`
  /** For each task whose result can be undone, terms whose sum is 0 unless that result has yet to be undone. */
  private readonly pending = new Map<TaskNode, string[]>()

  constructor(private readonly steps: TaskNode[]) {
    for (const step of steps) {
      const { undoes } = originalOf(step)
      if (!undoes) continue
      const undone = originalOf(undoes)
      const terms = this.pending.get(undone) ?? [tokensIn(placeOf(undone, 'done'))]
      terms.push(runningOf(step), ...(step.standsInFor ? [tokensIn(placeOf(step, 'waiting'))] : []))
      this.pending.set(undone, terms)
    }
  }

  /** This guard holds once the run has been undone completely. */
  get isUndone(): string {
    return `${tokensIn(UNDOING)} == 1 && ${sumOf([...this.pending.values()].flat())} == 0`
  }

  /** Returns the instant actions that lead to the undoing. `isDone` is the guard of a run that can no longer stop. */
  stoppingActions(isDone: string): Record<string, ActionDefinition> {
    const running = this.steps.filter((step) => !isUndoTask(step)).map(runningOf)
    return {
      'fail or cancel': { take: ACTIVE, give: STOPPED, when: `!(${isDone})` },
      'begin undoing': { take: STOPPED, give: UNDOING, when: `${sumOf(running)} == 0` },
    }
  }

  /** Returns the condition for undoing a task, which is that every task that depends on it has been undone. */
  conditionFor(undone: TaskNode): { need: string[]; when: string } {
    const later = [...this.pending].flatMap(([step, terms]) => (step.ancestors.has(undone) ? terms : []))
    return { need: [UNDOING], when: `${sumOf(later)} == 0` }
  }
}
