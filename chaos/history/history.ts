import { open } from 'node:fs/promises'
import { ZodError } from 'zod'
import { messageOf } from '../../src/base/assert.js'
import { EdnReader, looksLikeEdn } from './edn.js'
import { type EventOf, eventSchema, type HistoryEvent } from './events.js'
import { opened, type Operation } from './operation.js'

const NOT_APPLIED = ['UNAVAILABLE', 'TIMEOUT']
/**
 * A call may fail with these errors under faults, and any other error is a violation. LEASE_LOST leaves the outcome
 * unknown, because a waiter that lost its lease may have been granted without hearing of it.
 */
export const EXPECTED_ERRORS = [...NOT_APPLIED, 'OUTCOME_UNKNOWN', 'LEASE_LOST']

export interface History {
  operations: Operation[]
  /** The details of the run. A key-value history in EDN has none. */
  run?: Run
}

export interface Run {
  settings: EventOf<'run'>
  faults: EventOf<'fault'>[]
  leaders: EventOf<'leader'>[]
  problems: EventOf<'problem'>[]
  end: EventOf<'end'>
}

export class HistoryError extends Error {}

/** Reads a history that a run saved, or a key-value history in EDN. */
export async function readHistory(path: string): Promise<History> {
  let reader: RunReader | EdnReader | undefined
  let place = path
  try {
    const file = await open(path)
    try {
      let number = 0
      for await (const line of file.readLines()) {
        place = `${path}:${++number}`
        if (line.trim() === '') continue
        reader ??= looksLikeEdn(line) ? new EdnReader() : new RunReader()
        reader.add(line.trim(), number)
      }
    } finally {
      await file.close()
    }
    place = path
    if (!reader) throw new Error('it is empty')
    if (reader instanceof EdnReader && reader.operations.length === 0) throw new Error('it has no calls')
    return { operations: reader.operations, run: reader instanceof RunReader ? reader.finish() : undefined }
  } catch (cause) {
    throw new HistoryError(`cannot read ${place}: ${explain(cause)}`, { cause })
  }
}

function explain(error: unknown): string {
  if (error instanceof SyntaxError) return "expected a line of a run's history.jsonl, or an EDN map"
  if (!(error instanceof ZodError)) return messageOf(error)
  return error.issues.map(({ path, message }) => `${path.join('.')}: ${message}`).join('; ')
}

/** Reads the history.jsonl of a run, and joins each call's invocation with its result. */
class RunReader {
  readonly operations: Operation[] = []
  private readonly byId = new Map<string, Operation>()
  private readonly others: HistoryEvent[] = []

  add(line: string): void {
    const event = eventSchema.parse(JSON.parse(line))
    if (!('id' in event)) return void this.others.push(event)
    if (event.type === 'invoke') {
      const operation = opened(event, event.at)
      this.byId.set(event.id, operation)
      return void this.operations.push(operation)
    }
    const operation = this.byId.get(event.id)
    if (!operation) throw new Error(`no call has the id ${event.id}`)
    if (event.type === 'note') return void Object.assign(operation.output, event.output)
    if (event.at < operation.call) throw new Error(`the call ${event.id} returns before it begins`)
    operation.return = event.at
    if (event.type === 'ok') {
      operation.status = 'ok'
      operation.output = event.output
    } else {
      operation.status = NOT_APPLIED.includes(event.code) ? 'fail' : 'unknown'
      operation.error = event.code
      if (!EXPECTED_ERRORS.includes(event.code)) operation.output = { message: event.message }
    }
  }

  finish(): Run {
    const all = <Type extends HistoryEvent['type']>(type: Type): EventOf<Type>[] =>
      this.others.filter((event): event is EventOf<Type> => event.type === type)
    const [settings] = all('run')
    const [end] = all('end')
    // An incomplete history is refused, because the remaining calls could look like a violation.
    if (!settings || !end) throw new Error('it lacks its first or last line, so calls may be missing')
    return { settings, end, faults: all('fault'), leaders: all('leader'), problems: all('problem') }
  }
}
