import { type Guard, type Marking, tokensIn } from '../net.js'
import type { SearchBudget } from './budget.js'

const MAX_VALUES_KEPT = 500_000
/** V8 represents keys of up to this many bits as small integers, which a Map looks up fastest. */
const KEY_BITS = 30
/** The cost of each step in units of work. An evaluation is priced for the worst case, in which each clause throws. */
const WORK = { lookUp: 10, valueInTextKey: 20, evaluation: 500, character: 100 }

/**
 * Caches each guard's result by the token counts that the guard reads, because an evaluation costs as much as a hundred
 * look-ups.
 */
export class GuardCache {
  private readonly tables: Map<number | string, boolean>[] = []
  private valuesKept = 0

  constructor(private readonly budget: SearchBudget) {}

  wrap(guard: Guard): Guard {
    const reads = [...new Set(guard.reads)]
    const radix = 2 ** Math.floor(KEY_BITS / Math.max(1, reads.length))
    const answers = new Map<number | string, boolean>()
    this.tables.push(answers)
    const holds = (marking: Marking): boolean => {
      const key = this.keyOf(marking, reads, radix)
      let answer = answers.get(key)
      if (answer === undefined) {
        this.makeRoom(reads.length)
        this.budget.work += WORK.evaluation + WORK.character * guard.text.length
        answers.set(key, (answer = guard.holds(marking)))
      }
      return answer
    }
    return { text: guard.text, reads, holds }
  }

  /** Packs the counts that a guard reads into one number or, if a count is too large for that, joins them as text. */
  private keyOf(marking: Marking, reads: number[], radix: number): number | string {
    this.budget.work += WORK.lookUp + reads.length
    let key = 0
    for (const place of reads) {
      const tokens = tokensIn(marking, place)
      if (tokens >= radix) {
        this.budget.work += WORK.valueInTextKey * reads.length
        return reads.map((read) => marking[read]).join()
      }
      key = key * radix + tokens
    }
    return key
  }

  private makeRoom(values: number): void {
    this.valuesKept += values
    if (this.valuesKept <= MAX_VALUES_KEPT) return
    for (const table of this.tables) table.clear()
    this.valuesKept = values
  }
}
