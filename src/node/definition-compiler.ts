import { Worker } from 'node:worker_threads'
import { PetrelError } from '../api/errors.js'
import type { PrepareQuery } from '../api/frames.js'
import { messageOf } from '../base/assert.js'
import type { Defining, DefinitionCompiler } from '../service/definitions.js'
import type { Prepared, CompilerJob } from './definition-worker.js'

const WORKER_HEAP_MB = 256

interface Job {
  query: CompilerJob
  resolve(definition: string): void
  reject(error: PetrelError): void
}

/**
 * Compiles definitions on a worker thread, one at a time, because a large file takes longer than a follower waits for a
 * heartbeat.
 */
export class ThreadedDefinitionCompiler implements DefinitionCompiler {
  private worker: Worker | undefined
  private readonly jobs: Job[] = []
  /** The last result is kept, because sessions of one protocol are often created by the thousand. */
  private last: { asked: string; prepared: Promise<string> } | undefined

  prepare(query: PrepareQuery): Promise<string> {
    const asked = JSON.stringify(query)
    if (this.last?.asked === asked) return this.last.prepared
    const prepared = this.enqueue(query)
    this.last = { asked, prepared }
    return prepared
  }

  verify(operation: Defining, clusterVersion?: number): Promise<string> {
    return this.enqueue({ ...operation, clusterVersion })
  }

  async close(): Promise<void> {
    await this.worker?.terminate()
  }

  private enqueue(query: CompilerJob): Promise<string> {
    return new Promise((resolve, reject) => {
      if (this.jobs.push({ query, resolve, reject }) === 1) this.startNext()
    })
  }

  private startNext(): void {
    const [job] = this.jobs
    if (job) (this.worker ??= this.spawn()).postMessage(job.query)
  }

  private spawn(): Worker {
    const resourceLimits = { maxOldGenerationSizeMb: WORKER_HEAP_MB }
    return new Worker(new URL('./definition-worker.js', import.meta.url), { resourceLimits })
      .on('message', (outcome: Prepared) => this.finish(outcome))
      .on('error', (error) => {
        this.worker = this.last = undefined
        this.finish({ error: { code: 'INVALID', message: `the protocol could not be read: ${messageOf(error)}` } })
      })
  }

  private finish(outcome: Prepared): void {
    const job = this.jobs.shift()
    if ('error' in outcome) job?.reject(PetrelError.from(outcome.error))
    else job?.resolve(outcome.definition)
    this.startNext()
  }
}
