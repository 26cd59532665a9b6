// The rules of `join`, which both the cluster and the checker's net follow.
import type { Task } from '../../api/workflow.js'

/** The counts of a task's dependencies at which the task may begin, or is skipped. */
export interface JoinRule {
  /** The task may begin once this many dependencies are done, and `settled` are either done or skipped. */
  done: number
  settled: number
  /** The task is skipped once this many dependencies are skipped. */
  skipped: number
}

export function joinRuleOf({ join = 'all' }: Task, dependencies: number): JoinRule {
  if (join === 'settled') return { done: 0, settled: dependencies, skipped: Infinity }
  return join === 'any'
    ? { done: 1, settled: 0, skipped: dependencies }
    : { done: dependencies, settled: 0, skipped: 1 }
}

/** Returns whether dependencies with these counts let a task begin, make it skipped, or leave it waiting. */
export function applyJoinRule(rule: JoinRule, done: number, skipped: number): 'open' | 'skip' | 'wait' {
  if (done >= rule.done && done + skipped >= rule.settled) return 'open'
  return skipped >= rule.skipped ? 'skip' : 'wait'
}
