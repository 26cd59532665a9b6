// The worker thread of `ThreadedDefinitionCompiler`. It answers each job with one message.
import { parentPort } from 'node:worker_threads'
import { type Failure, toFailure } from '../api/errors.js'
import type { PrepareQuery } from '../api/frames.js'
import type { QueryOf } from '../api/queries.js'
import type { Defining } from '../service/definitions.js'
import { DefinitionChecker } from '../spec/check/definition-checker.js'
import type { LiveSession, SessionChange } from '../spec/check/live/live-session.js'
import { verifyDefinition } from '../spec/verify.js'

export type CompilerJob =
  | PrepareQuery
  | QueryOf<'prepare-protocol'>
  | (Defining & { clusterVersion?: number })
  | { type: 'check-change'; session: LiveSession | undefined; change: SessionChange }
export type JobOutcome = { result: unknown } | { error: Failure }

const checker = new DefinitionChecker()

function resultOf(job: CompilerJob): unknown {
  if (job.type === 'prepare') return checker.prepare(job)
  if (job.type === 'prepare-protocol') return checker.prepareProtocol(job)
  if (job.type === 'check-change') return checker.checkChange(job.session, job.change)
  return verifyDefinition(job, job.clusterVersion)
}

function compile(job: CompilerJob): JobOutcome {
  try {
    return { result: resultOf(job) }
  } catch (error) {
    return { error: toFailure(error) }
  }
}

parentPort?.on('message', (job: CompilerJob) => parentPort?.postMessage(compile(job)))
