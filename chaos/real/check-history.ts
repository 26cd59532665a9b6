import { KEY_VALUE } from '../history/edn.js'
import { checkFences } from '../history/fences.js'
import { EXPECTED_ERRORS, type History, HistoryError, type Run } from '../history/history.js'
import { keyValueModel } from '../history/key-value.js'
import { checkLinearizable } from '../history/linearizability.js'
import { type Finding, groupBy, type Operation } from '../history/operation.js'
import { languageOf, pythonClientNames, pythonWorkloadsAmong } from './python.js'
import { WORKLOADS } from './workloads/index.js'
import { VERIFIER, type Workload } from './workloads/workload.js'

/** A workload with fewer grants than this has exercised too little for the run to pass. */
export const MIN_GRANTS = 10

export interface CheckResult {
  verdict: 'pass' | Finding['kind']
  /** Violations come before undecided findings, and each kind is in order of time. */
  findings: Finding[]
}

/**
 * Runs every check on a history: each workload's own, fences, unexpected errors, and the run's problems and coverage.
 */
export function checkHistory({ operations, run }: History, searchLimit?: number): CheckResult {
  const findings = [
    ...[...groupBy(operations, ({ workload }) => workload)].flatMap(([workload, ofWorkload]) => {
      const { model, check } = checksOf(workload)
      return [...(model ? checkLinearizable(model, ofWorkload, searchLimit) : []), ...(check?.(ofWorkload, run) ?? [])]
    }),
    ...checkFences(operations),
    ...checkErrors(operations),
    ...(run ? checkRun(run, operations) : []),
  ]
  findings.sort((a, b) => Number(a.kind === 'undecided') - Number(b.kind === 'undecided') || (a.at ?? 0) - (b.at ?? 0))
  return { verdict: findings[0]?.kind ?? 'pass', findings }
}

function checksOf(workload: string): Pick<Workload, 'model' | 'check'> {
  const checks = workload === KEY_VALUE ? { model: keyValueModel } : WORKLOADS.get(workload)
  if (!checks) throw new HistoryError(`the history has the workload ${workload}, and there is no model of that name`)
  return checks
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
  const grants = grantsAmong(operations)
  for (const name of settings.workloads) {
    const count = grants.filter(({ workload }) => workload === name).length
    if (count < MIN_GRANTS) doubt(`${name} had ${count} grants, and a pass takes at least ${MIN_GRANTS}`)
  }
  // The Python program spells its keys itself, and on keys of its own it would contend with nobody.
  const sharedKeys = new Set(grants.filter(({ process }) => languageOf(process) === 'JavaScript').map(({ key }) => key))
  const contended = grants.filter(({ key }) => sharedKeys.has(key))
  for (const language of new Set(pythonClientNames(settings.pythonClients ?? 0).map(languageOf))) {
    for (const name of pythonWorkloadsAmong(settings.workloads)) {
      if (!contended.some(({ process, workload }) => workload === name && languageOf(process) === language))
        doubt(`${language} had no grant in ${name} on a key that JavaScript also had`)
    }
  }
  return findings
}

/** Returns the calls that got a fence, except those of the final verification. */
export const grantsAmong = (operations: Operation[]): Operation[] =>
  operations.filter(({ process, output }) => 'fence' in output && !process.startsWith(VERIFIER))

/** Returns the calls that never returned, except the calls of client processes that were killed and restarted. */
function stillOpen(operations: Operation[]): Operation[] {
  const lastLives = new Set(new Map(operations.map(({ process }) => [process.split('.')[0], process])).values())
  return operations.filter((operation) => operation.return === Infinity && lastLives.has(operation.process))
}
