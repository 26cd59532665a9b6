import { KEY_VALUE } from '../history/edn.js'
import { checkFences } from '../history/fences.js'
import { EXPECTED_ERRORS, type History, HistoryError, type Run } from '../history/history.js'
import { keyValueModel } from '../history/key-value.js'
import { checkLinearizable, type Model } from '../history/linearizability.js'
import { type Finding, groupBy, type Operation } from '../history/operation.js'
import { WORKLOADS } from './workloads/index.js'
import { AUDITOR } from './workloads/workload.js'

/** A workload that was granted less than this has shown too little to pass. */
export const FEWEST_GRANTS = 10

export interface Judgement {
  verdict: 'pass' | Finding['kind']
  /** Violations first, each kind in order of time. */
  findings: Finding[]
}

export function judge({ operations, run }: History, searchLimit?: number): Judgement {
  const findings = [
    ...[...groupBy(operations, ({ workload }) => workload)].flatMap(([workload, ofWorkload]) =>
      checkLinearizable(modelOf(workload), ofWorkload, searchLimit),
    ),
    ...checkFences(operations),
    ...checkErrors(operations),
    ...(run ? checkRun(run, operations) : []),
  ]
  findings.sort((a, b) => Number(a.kind === 'undecided') - Number(b.kind === 'undecided') || (a.at ?? 0) - (b.at ?? 0))
  return { verdict: findings[0]?.kind ?? 'pass', findings }
}

function modelOf(workload: string): Model {
  const model = workload === KEY_VALUE ? keyValueModel : WORKLOADS.get(workload)?.model
  if (!model) throw new HistoryError(`the history has the workload ${workload}, and there is no model of that name`)
  return model
}

function checkErrors(operations: Operation[]): Finding[] {
  const refused = operations.filter(({ error }) => error !== undefined && !EXPECTED_ERRORS.includes(error))
  return [...groupBy(refused, ({ error = '' }) => error)].map(([code, calls]) => {
    const culprits = calls.slice(0, 5)
    const message = `${code}, which no fault excuses, ended ${calls.length} of the calls`
    return { kind: 'violation', check: 'errors', message, at: calls[0]?.return, culprits, context: culprits }
  })
}

function checkRun({ settings, problems, end }: Run, operations: Operation[]): Finding[] {
  const findings = problems.map(({ check, message, at }): Finding => {
    const culprits = check === 'progress' ? stillOpen(operations) : []
    return { kind: 'violation', check, message, at, culprits, context: culprits }
  })
  const doubt = (message: string): void => {
    findings.push({ kind: 'undecided', check: 'coverage', message, culprits: [], context: [] })
  }
  if (!end.finished && problems.length === 0) doubt('the run was cut short')
  const grants = operations.filter(({ process, output }) => 'fence' in output && !process.startsWith(AUDITOR))
  for (const name of settings.workloads) {
    const count = grants.filter(({ workload }) => workload === name).length
    if (count < FEWEST_GRANTS) doubt(`${name} had ${count} grants, and a pass takes at least ${FEWEST_GRANTS}`)
  }
  return findings
}

/** The calls that never returned, other than those of clients that were killed and replaced. */
function stillOpen(operations: Operation[]): Operation[] {
  const lastLives = new Set(new Map(operations.map(({ process }) => [process.split('.')[0], process])).values())
  return operations.filter((operation) => operation.return === Infinity && lastLives.has(operation.process))
}
