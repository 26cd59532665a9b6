import { PetrelError, printable } from '../../api/errors.js'
import type { PrepareQuery } from '../../api/frames.js'
import { compileDefinition, prepareDefinition } from '../definition.js'
import { DefinitionError } from '../definition-error.js'
import { prepareGroup } from '../group.js'
import { prepareWorkflow } from '../workflow/read.js'
import { readYaml } from '../yaml-file.js'
import { type CheckOptions, checkProtocol } from './check.js'
import { summarizeFinding } from './describe.js'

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
const MAX_SUMMARY_LENGTH = 2000
const MAX_CACHED_OUTCOMES = 32

/**
 * The result of a check: an error for a wrong `kind`, a sentence that sums up the findings, or null if there are none.
 */
type CheckOutcome = DefinitionError | string | null

/**
 * Prepares the definition of a group or a workflow, neither of which needs a search. Returns undefined for a protocol.
 */
export function prepareOther(query: Omit<PrepareQuery, 'type'>): string | undefined {
  if (query.workflow) return prepareWorkflow(query.text, query.file)
  return query.group && JSON.stringify(prepareGroup(query))
}

/** Prepares definitions for new sessions, and refuses a protocol in which a bounded check finds a fault. */
export class DefinitionChecker {
  /** The results of recent checks by definition, because many sessions are created from one protocol. */
  private readonly outcomes = new Map<string, CheckOutcome>()

  prepare(query: Omit<PrepareQuery, 'type'>): string {
    const other = prepareOther(query)
    if (other !== undefined) return other
    const definition = prepareDefinition(query)
    // A wrong `kind` is an error in the file, which `force` does not excuse. A forced definition therefore skips the
    // check only if it has no `kind`.
    if (query.force && !definition.includes('"kind":')) return definition
    const outcome = this.outcomeOf(definition)
    if (outcome instanceof DefinitionError) throwWithLine(outcome, query.text, query.file)
    if (outcome === null || query.force) return definition
    const advice = 'Run petrel check for the details, or create the session anyway with { force: true } or --force'
    throw new PetrelError('INVALID', printable(`${outcome}. ${advice}`))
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

function runCheck(definition: string): CheckOutcome {
  try {
    const [first, ...others] = checkProtocol(compileDefinition(definition), BOUNDS).findings
    if (!first) return null
    const summary = summarizeFinding(first).slice(0, MAX_SUMMARY_LENGTH)
    return `the protocol fails its check: ${summary}${others.length > 0 ? ` (and ${others.length} more)` : ''}`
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
