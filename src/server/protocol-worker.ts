import { parentPort } from 'node:worker_threads'
import { Admission } from '../spec/check/admission.js'
import { type Failure, toFailure } from '../wire/errors.js'
import type { PrepareQuery } from '../wire/frames.js'

export type Prepared = { definition: string } | { error: Failure }

const admission = new Admission()

function prepare(query: PrepareQuery): Prepared {
  try {
    return { definition: admission.prepare(query) }
  } catch (error) {
    return { error: toFailure(error) }
  }
}

parentPort?.on('message', (query: PrepareQuery) => parentPort?.postMessage(prepare(query)))
