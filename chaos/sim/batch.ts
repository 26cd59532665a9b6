import { Worker } from 'node:worker_threads'
import { messageOf } from '../../src/base/assert.js'
import { NOTHING_REACHED, type RunResult } from './run.js'

/** A run takes a fraction of a second. If it gives no result for this long, it is in a loop or its host has stalled. */
const HANG_LIMIT_MS = 120_000

/**
 * Almost everything that a run allocates is garbage when it ends, so a young generation that holds most of a run saves
 * copying.
 */
const resourceLimits = { maxYoungGenerationSizeMb: 192 }

export interface BatchOptions {
  seed: number
  runs: number
  jobs: number
  /** The real time that one run may take. */
  limitMs?: number
}

/**
 * Runs consecutive seeds on worker threads and yields their results in order, stopping after the first run that does
 * not pass.
 */
export async function* runBatch({
  seed,
  runs,
  jobs,
  limitMs = HANG_LIMIT_MS,
}: BatchOptions): AsyncGenerator<RunResult> {
  const workers = Array.from(
    { length: Math.min(jobs, runs) },
    () => new Worker(new URL('worker.js', import.meta.url), { resourceLimits }),
  )
  const lanes = workers.map((worker) => ({ worker, last: Promise.resolve<unknown>(undefined) }))
  const queued: Promise<RunResult>[] = []
  let stopped = false
  try {
    for (let begun = 0, done = 0; done < runs; done++) {
      // Several seeds are queued on each thread, so that one long run does not leave the other threads idle.
      for (; begun < Math.min(runs, done + 16 * lanes.length); begun++) {
        const lane = lanes[begun % lanes.length] as (typeof lanes)[number]
        const next = seed + begun
        const result = lane.last.then(() =>
          stopped ? new Promise<never>(() => undefined) : runOn(lane.worker, next, limitMs),
        )
        lane.last = result
        queued.push(result)
      }
      const result = await (queued.shift() as Promise<RunResult>)
      yield result
      if (result.failure ?? result.undecided) return
    }
  } finally {
    stopped = true
    await Promise.all(workers.map((worker) => worker.terminate()))
  }
}

function runOn(worker: Worker, seed: number, limitMs: number): Promise<RunResult> {
  return new Promise((resolve) => {
    const finish = (result: RunResult): void => {
      clearTimeout(timer)
      worker.off('message', finish).off('error', onError)
      resolve(result)
    }
    const abandon = (outcome: Pick<RunResult, 'failure' | 'undecided'>): void => {
      finish({ seed, simulatedMs: 0, faults: {}, reached: NOTHING_REACHED, traceHash: '', ...outcome })
    }
    const onError = (error: Error): void =>
      abandon({ failure: { promise: 'nothing throws', message: messageOf(error), atMs: 0, stack: error.stack } })
    const undecided = `it gave no result within ${limitMs / 1000} s of real time`
    const timer = setTimeout(() => abandon({ undecided }), limitMs).unref()
    worker.on('message', finish).on('error', onError).postMessage(seed)
  })
}
