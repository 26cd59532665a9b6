import { parentPort } from 'node:worker_threads'
import type { Defining } from '../replica/definitions.js'
import { Admission } from '../spec/check/admission.js'
import { verifyDefinition } from '../spec/verify.js'
import { type Failure, toFailure } from '../wire/errors.js'
import type { PrepareQuery } from '../wire/frames.js'

export type ReaderJob = PrepareQuery | (Defining & { clusterVersion?: number })
export type Prepared = { definition: string } | { error: Failure }

const admission = new Admission()

function read(job: ReaderJob): Prepared {
  try {
    return { definition: job.type === 'prepare' ? admission.prepare(job) : verifyDefinition(job, job.clusterVersion) }
  } catch (error) {
    return { error: toFailure(error) }
  }
}

parentPort?.on('message', (job: ReaderJob) => parentPort?.postMessage(read(job)))
