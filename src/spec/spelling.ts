// Words the error for a name that is not declared, and suggests the declared name that is spelt most like it.
import { quote } from '../api/errors.js'

const ACCENTS_DIFFER =
  'one that looks the same is declared with its accents encoded differently (composed or decomposed); copy that one'

const NAMES_LISTED = 8
const LETTERS_COMPARED = 64
/** A hint within these limits costs about as much as one ordinary operation. */
const CHEAP_HINT = { candidates: 64, letterPairs: 4096 }

const comparedLength = (name: string): number => Math.min(name.length, LETTERS_COMPARED)

/**
 * Words the error as `unknownName` does, but leaves out the hint if there are too many names to compare. The state
 * machine uses this, because a batch of misspelt calls must not keep every node busy.
 */
export function unknownNameCheaply(kind: string, name: string, ...known: Iterable<string>[]): string {
  const candidates: string[] = []
  let letterPairs = 0
  for (const names of known) {
    for (const candidate of names) {
      candidates.push(candidate)
      letterPairs += comparedLength(name) * comparedLength(candidate)
      if (candidates.length > CHEAP_HINT.candidates || letterPairs > CHEAP_HINT.letterPairs)
        return `unknown ${kind} ${quote(name)}`
    }
  }
  return unknownName(kind, name, candidates)
}

export function unknownName(kind: string, name: string, known: Iterable<string>): string {
  const candidates = [...known]
  const normalized = name.normalize()
  if (candidates.some((candidate) => candidate.normalize() === normalized)) {
    return `unknown ${kind} ${quote(name)}; ${ACCENTS_DIFFER}`
  }
  const [nearest] = candidates
    .map((candidate) => ({ candidate, distance: editDistance(name, candidate) }))
    .sort((a, b) => a.distance - b.distance)
  if (!nearest) return `unknown ${kind} ${quote(name)}; none is declared`
  const close = nearest.distance <= Math.max(2, name.length / 2) && nearest.distance < name.length
  const hint =
    close || candidates.length === 1 || candidates.length > NAMES_LISTED
      ? `did you mean ${quote(nearest.candidate)}?`
      : `the nearest is ${quote(nearest.candidate)}, of ${candidates.map(quote).join(', ')}`
  return `unknown ${kind} ${quote(name)}; ${hint}`
}

function editDistance(first: string, second: string): number {
  const [a = '', b = ''] = [first, second].map((text) => text.slice(0, LETTERS_COMPARED).toLowerCase())
  let row = Array.from({ length: b.length + 1 }, (_, column) => column)
  for (let i = 1; i <= a.length; i++) {
    const next = [i]
    for (let j = 1; j <= b.length; j++) {
      const replace = (row[j - 1] ?? 0) + Number(a[i - 1] !== b[j - 1])
      next.push(Math.min(replace, (row[j] ?? 0) + 1, (next[j - 1] ?? 0) + 1))
    }
    row = next
  }
  return row[b.length] ?? 0
}
