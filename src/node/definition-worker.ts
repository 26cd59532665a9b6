// The worker thread of `ThreadedDefinitionCompiler`. It answers each job with one message.
import { parentPort } from 'node:worker_threads'
import { type Failure, toFailure } from '../api/errors.js'
import type { PrepareQuery } from '../api/frames.js'
import type { Defining } from '../service/definitions.js'
import { DefinitionChecker } from '../spec/check/definition-checker.js'
import { verifyDefinition } from '../spec/verify.js'

export type CompilerJob = PrepareQuery | (Defining & { clusterVersion?: number })
export type Prepared = { definition: string } | { error: Failure }

const checker = new DefinitionChecker()

function compile(job: CompilerJob): Prepared {
  try {
    return { definition: job.type === 'prepare' ? checker.prepare(job) : verifyDefinition(job, job.clusterVersion) }
  } catch (error) {
    return { error: toFailure(error) }
  }
}

parentPort?.on('message', (job: CompilerJob) => parentPort?.postMessage(compile(job)))
