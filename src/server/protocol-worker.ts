import { parentPort } from 'node:worker_threads'
import { prepareDefinition } from '../spec/definition.js'
import { type Failure, toFailure } from '../wire/errors.js'
import type { PrepareQuery } from '../wire/frames.js'

export type Prepared = { definition: string } | { error: Failure }

function prepare(query: PrepareQuery): Prepared {
  try {
    return { definition: prepareDefinition(query) }
  } catch (error) {
    return { error: toFailure(error) }
  }
}

parentPort?.on('message', (query: PrepareQuery) => parentPort?.postMessage(prepare(query)))
