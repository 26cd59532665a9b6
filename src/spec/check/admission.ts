import { PetrelError, printable } from '../../wire/errors.js'
import type { PrepareQuery } from '../../wire/frames.js'
import { compileDefinition, prepareDefinition } from '../definition.js'
import { prepareGroup } from '../group.js'
import { Problem } from '../problem.js'
import { prepareWorkflow } from '../workflow/read.js'
import { readYaml } from '../yaml-file.js'
import { type CheckOptions, checkProtocol } from './check.js'
import { summarizeFinding } from './describe.js'

/**
 * The bounds of the check that runs when a session is created. They are small, because other creations wait behind the
 * check. They are counts and not times, so that every node reaches the same result.
 */
const BOUNDS: CheckOptions = { states: 100_000, bytes: 32 * 2 ** 20, work: 60_000_000, traceSteps: 12 }
const MOST_SUMMARY_LENGTH = 2000
const VERDICTS_KEPT = 32

/**
 * The result of a check: an error for a wrong `kind`, a sentence that sums up the findings, or null if there are none.
 */
type Verdict = Problem | string | null

/**
 * Prepares the definition of a group or a workflow, neither of which needs a search. Returns undefined for a protocol.
 */
export function prepareOther(query: Omit<PrepareQuery, 'type'>): string | undefined {
  if (query.workflow) return prepareWorkflow(query.text, query.file)
  return query.group && JSON.stringify(prepareGroup(query))
}

/** Prepares definitions for new sessions, and refuses a protocol in which a bounded check finds a fault. */
export class Admission {
  /** The results of recent checks by definition, because many sessions are created from one protocol. */
  private readonly verdicts = new Map<string, Verdict>()

  prepare(query: Omit<PrepareQuery, 'type'>): string {
    const other = prepareOther(query)
    if (other !== undefined) return other
    const definition = prepareDefinition(query)
    // A wrong `kind` is an error in the file, which `force` does not excuse. A forced definition therefore skips the
    // check only if it has no `kind`.
    if (query.force && !definition.includes('"kind":')) return definition
    const verdict = this.verdictOn(definition)
    if (verdict instanceof Problem) throwWithLine(verdict, query.text, query.file)
    if (verdict === null || query.force) return definition
    const advice = 'Run petrel check for the details, or create the session anyway with { force: true } or --force'
    throw new PetrelError('INVALID', printable(`${verdict}. ${advice}`))
  }

  private verdictOn(definition: string): Verdict {
    const known = this.verdicts.get(definition)
    if (known !== undefined) return known
    const verdict = judge(definition)
    const [oldest] = this.verdicts.keys()
    if (oldest !== undefined && this.verdicts.size === VERDICTS_KEPT) this.verdicts.delete(oldest)
    this.verdicts.set(definition, verdict)
    return verdict
  }
}

function judge(definition: string): Verdict {
  try {
    const [first, ...others] = checkProtocol(compileDefinition(definition), BOUNDS).findings
    if (!first) return null
    const summary = summarizeFinding(first).slice(0, MOST_SUMMARY_LENGTH)
    return `the protocol fails its check: ${summary}${others.length > 0 ? ` (and ${others.length} more)` : ''}`
  } catch (error) {
    if (error instanceof Problem) return error
    throw error
  }
}

/** Throws the error as a PetrelError that names the file, and the line of the text to which the error's path leads. */
export function throwWithLine(problem: Problem, text: string, file: string | undefined): never {
  return readYaml(text, file, () => {
    throw problem
  })
}
