// Checks workflows: the net of each one alone, and then whether their runs can deadlock each other.
import { compileWorkflow } from '../workflow/net.js'
import type { CheckedWorkflow } from '../workflow/read.js'
import { type CheckOptions, checkProtocol } from './check.js'
import { NO_DEADLOCK, type Report } from './report.js'
import { findRunDeadlock } from './run-deadlocks.js'

/** Returns a report for each workflow. A deadlock between runs is a finding of every workflow that takes part in it. */
export function checkWorkflows(workflows: CheckedWorkflow[], options: CheckOptions): Report[] {
  const deadlock = findRunDeadlock(workflows, options.proofWork ?? Infinity)
  return workflows.map((workflow) => {
    const report = checkProtocol(compileWorkflow(workflow), options)
    const proved = report.proved.filter((claim) => claim !== NO_DEADLOCK)
    if (deadlock === 'unknown') return { ...report, proved, undecided: [NO_DEADLOCK] }
    if (deadlock === 'none' || !deadlock.names.includes(workflow.name)) return report
    return { ...report, proved, deadlock: true, findings: [...report.findings, deadlock] }
  })
}
