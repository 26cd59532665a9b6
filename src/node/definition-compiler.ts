import { Worker } from 'node:worker_threads'
import { PetrelError } from '../api/errors.js'
import type { PrepareQuery } from '../api/frames.js'
import type { PreparedProtocol, QueryOf } from '../api/queries.js'
import { messageOf } from '../base/assert.js'
import type { Defining, DefinitionCompiler } from '../service/definitions.js'
import type { ChangeVerdict } from '../spec/check/live/check-change.js'
import type { LiveSession, SessionChange } from '../spec/check/live/live-session.js'
import type { CompilerJob, JobOutcome } from './definition-worker.js'

const WORKER_HEAP_MB = 256

interface Job {
  query: CompilerJob
  resolve(result: unknown): void
  reject(error: PetrelError): void
}

/**
 * Compiles definitions on a worker thread, one at a time, because a large file takes longer than a follower waits for a
 * heartbeat.
 */
export class ThreadedDefinitionCompiler implements DefinitionCompiler {
  private worker: Worker | undefined
  private running: Job | undefined
  /** The two queues take turns, so that no number of changes to sessions delays a definition by more than one check. */
  private readonly waiting: Record<'definitions' | 'changes', Job[]> = { definitions: [], changes: [] }
  /** The last result is kept, because sessions of one protocol are often created by the thousand. */
  private last: { asked: string; prepared: Promise<unknown> } | undefined

  prepare(query: PrepareQuery): Promise<string> {
    return this.enqueueUnlessLast(query)
  }

  prepareProtocol(query: QueryOf<'prepare-protocol'>): Promise<PreparedProtocol> {
    return this.enqueueUnlessLast(query)
  }

  checkChange(session: LiveSession | undefined, change: SessionChange): Promise<ChangeVerdict> {
    return this.enqueue({ type: 'check-change', session, change })
  }

  verify(operation: Defining, clusterVersion?: number): Promise<string> {
    return this.enqueue({ ...operation, clusterVersion })
  }

  async close(): Promise<void> {
    await this.worker?.terminate()
  }

  private enqueueUnlessLast<Result>(query: CompilerJob): Promise<Result> {
    const asked = JSON.stringify(query)
    if (this.last?.asked !== asked) this.last = { asked, prepared: this.enqueue(query) }
    return this.last.prepared as Promise<Result>
  }

  private enqueue<Result>(query: CompilerJob): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.waiting[query.type === 'check-change' ? 'changes' : 'definitions'].push({ query, resolve, reject })
      if (!this.running) this.startNext()
    })
  }

  private startNext(): void {
    const { definitions, changes } = this.waiting
    const wasChange = this.running?.query.type === 'check-change'
    this.running = wasChange ? (definitions.shift() ?? changes.shift()) : (changes.shift() ?? definitions.shift())
    if (this.running) (this.worker ??= this.spawn()).postMessage(this.running.query)
  }

  private spawn(): Worker {
    const resourceLimits = { maxOldGenerationSizeMb: WORKER_HEAP_MB }
    return new Worker(new URL('./definition-worker.js', import.meta.url), { resourceLimits })
      .on('message', (outcome: JobOutcome) => this.finish(outcome))
      .on('error', (error) => {
        this.worker = this.last = undefined
        this.finish({ error: { code: 'INVALID', message: `the protocol could not be read: ${messageOf(error)}` } })
      })
  }

  private finish(outcome: JobOutcome): void {
    const job = this.running
    if ('error' in outcome) job?.reject(PetrelError.from(outcome.error))
    else job?.resolve(outcome.result)
    this.startNext()
  }
}
