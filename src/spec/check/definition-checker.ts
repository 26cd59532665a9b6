import type { OperationOf } from '../../api/commands.js'
import { PetrelError } from '../../api/errors.js'
import type { PrepareQuery } from '../../api/frames.js'
import type { PreparedProtocol } from '../../api/queries.js'
import { compileDefinition, prepareDefinition } from '../definition.js'
import { DefinitionError } from '../definition-error.js'
import { prepareGroup } from '../group.js'
import { prepareWorkflow } from '../workflow/read.js'
import { describeDefinitionError, readYaml } from '../yaml-file.js'
import { type CheckOptions, checkProtocol } from './check.js'
import { summarizeFindings, warnOfUndecided } from './describe.js'
import { type ChangeVerdict, checkChange, describeRefusal, toPlain } from './live/check-change.js'
import { type LiveSession, newSession, type SessionChange } from './live/live-session.js'
import type { Finding, Report } from './report.js'

/**
 * The bounds of the check that runs when a session is created. They are small, because other creations wait behind the
 * check. They are counts and not times, so that every node reaches the same result.
 */
const BOUNDS: CheckOptions = {
  states: 100_000,
  bytes: 32 * 2 ** 20,
  work: 60_000_000,
  proofWork: 40_000_000,
  traceSteps: 12,
}
const MAX_WARNINGS = 10
const MAX_CACHED_OUTCOMES = 32

/** What is kept of a check's report. The findings have no markings, which can be large and are not shown. */
type Summary = Pick<Report, 'findings' | 'warnings' | 'undecided'>

/** The result of a check, which is an error if an action declares a wrong `kind`. */
type CheckOutcome = DefinitionError | Summary

/**
 * Prepares the definition of a group or a workflow, neither of which needs a search. Returns undefined for a protocol.
 */
export function prepareOther(query: Omit<PrepareQuery, 'type'>): string | undefined {
  if (query.workflow) return prepareWorkflow(query.text, query.file)
  return query.group && JSON.stringify(prepareGroup(query))
}

/** Prepares definitions for sessions, and refuses a protocol or a change in which a bounded check finds a fault. */
export class DefinitionChecker {
  /** The results of recent checks by definition, because many sessions are created from one protocol. */
  private readonly outcomes = new Map<string, CheckOutcome>()

  prepare(query: Omit<PrepareQuery, 'type'>): string {
    const other = prepareOther(query)
    if (other !== undefined) return other
    const definition = prepareDefinition(query)
    // A wrong `kind` is an error in the file, which `force` does not excuse. A forced definition therefore skips the
    // check only if it has no `kind`.
    if (!query.force || definition.includes('"kind":')) this.admit(definition, query)
    return definition
  }

  /** Prepares a protocol as `prepare` does, and adds the warnings. The findings of a forced protocol are among them. */
  prepareProtocol(query: Omit<PrepareQuery, 'type'>): PreparedProtocol {
    const definition = prepareDefinition(query)
    return { definition, warnings: warningsOf(this.admit(definition, query)) }
  }

  /** Checks a change to a session, which is undefined if it does not exist. */
  checkChange(session: LiveSession | undefined, change: SessionChange): ChangeVerdict {
    if (change.type === 'set') return session ? checkChange(session, change) : { warnings: [], session }
    if (change.type === 'create') return { warnings: [], session: session ?? toPlain(newSession(change.definition)) }
    const outcome = this.outcomeOf(change.definition)
    if (outcome instanceof DefinitionError) return { refusal: describeDefinitionError(outcome), warnings: [], session }
    if (session) return this.checkUpdate(session, change, outcome)
    if (outcome.findings.length > 0 && !change.force)
      return { refusal: describeFailure(outcome), warnings: [], session }
    return { warnings: warningsOf(outcome), session: toPlain(newSession(change.definition)) }
  }

  /**
   * The check from the live marking decides about deadlocks and invariants. The check of the protocol as a new session
   * adds the places that can grow without limit, unless they could do so before, and gives its other findings as warnings.
   */
  private checkUpdate(session: LiveSession, change: OperationOf<'update-session'>, fresh: Summary): ChangeVerdict {
    const verdict = checkChange(session, change)
    if (verdict.refusal !== undefined) return verdict
    const growths = fresh.findings.filter(isGrowth)
    if (growths.length > 0 && !change.force) {
      const old = this.outcomeOf(JSON.stringify(session.protocol))
      if (old instanceof DefinitionError || !old.findings.some(isGrowth))
        return { refusal: describeRefusal(growths), warnings: [], session }
    }
    const others = warningsOf({ ...fresh, undecided: [] }).map((warning) => `in a new session: ${warning}`)
    return { ...verdict, warnings: [...verdict.warnings.slice(0, MAX_WARNINGS), ...others] }
  }

  private admit(definition: string, { text, file, force }: Omit<PrepareQuery, 'type'>): Summary {
    const outcome = this.outcomeOf(definition)
    if (outcome instanceof DefinitionError) throwWithLine(outcome, text, file)
    if (outcome.findings.length > 0 && !force) throw new PetrelError('INVALID', describeFailure(outcome))
    return outcome
  }

  private outcomeOf(definition: string): CheckOutcome {
    const known = this.outcomes.get(definition)
    if (known !== undefined) return known
    const outcome = runCheck(definition)
    const [oldest] = this.outcomes.keys()
    if (oldest !== undefined && this.outcomes.size === MAX_CACHED_OUTCOMES) this.outcomes.delete(oldest)
    this.outcomes.set(definition, outcome)
    return outcome
  }
}

const isGrowth = ({ kind }: Finding): boolean => kind === 'unbounded'

function describeFailure({ findings }: Summary): string {
  const advice = 'Run petrel check for the details, or create the session anyway with { force: true } or --force'
  return `the protocol fails its check: ${summarizeFindings(findings)}. ${advice}`
}

function warningsOf({ findings, warnings, undecided }: Summary): string[] {
  const shown = [...findings, ...warnings].slice(0, MAX_WARNINGS)
  return [...shown.map((finding) => summarizeFindings([finding])), ...warnOfUndecided(undecided)]
}

function runCheck(definition: string): CheckOutcome {
  try {
    const { findings, warnings, undecided } = checkProtocol(compileDefinition(definition), BOUNDS)
    const shorten = (finding: Finding): Finding => ({ ...finding, marking: undefined, blocked: undefined })
    return { findings: findings.map(shorten), warnings: warnings.map(shorten), undecided }
  } catch (error) {
    if (error instanceof DefinitionError) return error
    throw error
  }
}

/** Throws the error as a PetrelError that names the file, and the line of the text to which the error's path leads. */
export function throwWithLine(problem: DefinitionError, text: string, file: string | undefined): never {
  return readYaml(text, file, () => {
    throw problem
  })
}
