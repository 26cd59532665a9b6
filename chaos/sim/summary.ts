import { createHash } from 'node:crypto'
import type { RunResult } from './run.js'

type Counts = Record<string, number>

/** The summary that `--json` prints. It depends only on the seeds. */
export interface Summary {
  runs: number
  simulatedSeconds: number
  faults: number
  traceHash: string
  faultsByKind: Counts
  reached: Counts
  failure?: { seed: number; atMs: number; promise: string; message: string; replay: string }
  undecided?: { seed: number; message: string; replay: string }
}

function addTo(totals: Counts, counts: Counts): void {
  for (const [name, count] of Object.entries(counts)) totals[name] = (totals[name] ?? 0) + count
}

/** Adds up the results of consecutive runs. */
export class Tally {
  runs = 0
  /** The run that did not pass, if any. */
  stopped: RunResult | undefined
  private simulatedMs = 0
  private readonly hash = createHash('sha256')
  private readonly faults: Counts = {}
  private readonly reached: Counts = {}

  add(result: RunResult): void {
    this.runs++
    this.simulatedMs += result.simulatedMs
    this.hash.update(result.traceHash)
    addTo(this.faults, result.faults)
    addTo(this.reached, result.reached)
    if (result.failure ?? result.undecided) this.stopped = result
  }

  summary(): Summary {
    const summary = {
      runs: this.runs,
      simulatedSeconds: Math.round(this.simulatedMs) / 1000,
      faults: Object.values(this.faults).reduce((sum, count) => sum + count, 0),
      traceHash: this.hash.copy().digest('hex').slice(0, 32),
      faultsByKind: Object.fromEntries(Object.entries(this.faults).sort()),
      reached: this.reached,
    }
    if (!this.stopped) return summary
    const { seed, failure, undecided = '' } = this.stopped
    const replay = `npm run sim -- --seed ${seed} --runs 1 --trace`
    if (!failure) return { ...summary, undecided: { seed, message: undecided, replay } }
    const { atMs, promise, message } = failure
    return { ...summary, failure: { seed, atMs, promise, message, replay } }
  }
}
