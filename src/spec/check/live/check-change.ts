// Decides whether a change to a running session is refused. docs/checker.md states the rules.
import { PetrelError } from '../../../api/errors.js'
import { summarizeFindings, warnOfUndecided } from '../describe.js'
import type { Finding } from '../report.js'
import { findFaults } from './find-faults.js'
import {
  applyChange,
  type CompiledSession,
  compileSession,
  type LiveSession,
  newSession,
  type SessionChange,
} from './live-session.js'
import { resumed } from './pauses.js'

export interface ChangeVerdict {
  /** The reason why the change must not be made, if there is one. */
  refusal?: string
  warnings: string[]
  /** The session as it will be after the change, or as it stays if the change is refused. */
  session: LiveSession | undefined
}

export const describeRefusal = (findings: Finding[]): string =>
  `the change fails its check: ${summarizeFindings(findings)}. Make the change anyway with { force: true } or --force`

export const toPlain = ({ protocol, overrides, marking, returning, earlier }: CompiledSession): LiveSession => ({
  protocol,
  overrides,
  marking,
  returning,
  earlier,
})

export function checkChange(session: LiveSession, change: SessionChange): ChangeVerdict {
  const before = compileSession(session)
  let after: CompiledSession
  try {
    after = applyChange(before, change)
  } catch (error) {
    // The machine refuses such a change itself, with the proper message.
    if (error instanceof PetrelError) return { warnings: [], session }
    throw error
  }
  const isSame = JSON.stringify(after.compiled.definition) === JSON.stringify(before.compiled.definition)
  if (change.type === 'create' || isSame) return { warnings: [], session: toPlain(after) }
  const { found, undecided } = findFaults(after, before)
  const faults = change.type === 'set' ? found : new Map([...faultsBehindPause(after, before), ...found])
  const caused = withoutExisting(faults, before)
  if (caused.length > 0 && !change.force) return { refusal: describeRefusal(caused), warnings: [], session }
  const warnings = [...found.values()].map(
    (finding) => `${caused.includes(finding) ? '' : 'with or without the change: '}${summarizeFindings([finding])}`,
  )
  return { warnings: [...warnings, ...warnOfUndecided(undecided)], session: toPlain(after) }
}

/**
 * Returns the faults that the session does not have without the change. A pause hides faults, so for a session that may
 * be paused, the faults of its protocol in a new session count as existing too.
 */
function withoutExisting(found: Map<string, Finding>, before: CompiledSession): Finding[] {
  if (found.size === 0) return []
  const existing = [findFaults(before, before).found]
  if (resumed(before, before)) existing.push(faultsWhenNew(before))
  return [...found].flatMap(([claim, finding]) => (existing.some((one) => one.has(claim)) ? [] : finding))
}

function faultsWhenNew({ protocol }: CompiledSession): Map<string, Finding> {
  const session = newSession(JSON.stringify(protocol))
  return findFaults(session, session).found
}

/** Returns the faults that an edit brings into a paused session, and that would show only after the pause. */
function faultsBehindPause(after: CompiledSession, before: CompiledSession): Map<string, Finding> {
  if (!resumed(after, before)) return new Map()
  return new Map(
    [...faultsWhenNew(after)].map(([claim, one]) => [claim, { ...one, message: `in a new session: ${one.message}` }]),
  )
}
