import { PetrelError, printable } from '../../wire/errors.js'
import type { PrepareQuery } from '../../wire/frames.js'
import { compileDefinition, prepareDefinition } from '../definition.js'
import { prepareGroup } from '../group.js'
import { Problem } from '../problem.js'
import { prepareWorkflow } from '../workflow/read.js'
import { readYaml } from '../yaml-file.js'
import { type CheckOptions, checkProtocol } from './check.js'
import { summarizeFinding } from './describe.js'

/** Other creations wait behind this one. The bounds are counts, so that every node gives the same verdict. */
const BOUNDS: CheckOptions = { states: 100_000, bytes: 32 * 2 ** 20, work: 60_000_000, traceSteps: 12 }
const MOST_SUMMARY_LENGTH = 2000
const VERDICTS_KEPT = 32

/** A wrong claim, the findings in a sentence, or null for nothing against it. */
type Verdict = Problem | string | null

/** A group or a workflow, neither of which needs a search. Undefined for a protocol. */
export function prepareOther(query: Omit<PrepareQuery, 'type'>): string | undefined {
  if (query.workflow) return prepareWorkflow(query.text, query.file)
  return query.group && JSON.stringify(prepareGroup(query))
}

/** Prepares definitions for new sessions, and refuses those in which a bounded check finds a fault. */
export class Admission {
  /** By definition, since many sessions are made from one protocol. */
  private readonly verdicts = new Map<string, Verdict>()

  prepare(query: Omit<PrepareQuery, 'type'>): string {
    const other = prepareOther(query)
    if (other !== undefined) return other
    const definition = prepareDefinition(query)
    // A wrong `kind` is an error in the file, which force does not excuse. Without that key there is nothing to learn.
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

/** Throws it as INVALID, with the file and line of its path in the text. */
export function throwWithLine(problem: Problem, text: string, file: string | undefined): never {
  return readYaml(text, file, () => {
    throw problem
  })
}
