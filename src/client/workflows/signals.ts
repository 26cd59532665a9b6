import { validateOperation } from '../../api/operations.js'
import { checkName, checkOptions } from '../arguments.js'
import type { ClientContext } from '../context.js'
import { encodeValue } from './values.js'

/** The options of `client.signalRun`. */
export interface SignalRunOptions {
  /** Identifies the signal among the run's signals of the same name, so that sending it again has no effect. */
  id?: string
}

export async function signalRun(
  context: ClientContext,
  signal: { runId: string; name: string; body: unknown },
  options: SignalRunOptions,
): Promise<{ duplicate: boolean }> {
  checkOptions(options, ['id'], 'signalRun')
  const [run, body] = [checkName(signal.runId, 'runId'), encodeValue(signal.body, "the signal's body")]
  const operation = { ...options, type: 'signal-run', run, name: signal.name, body } as const
  const { count } = await context.operate(validateOperation(operation, 'signalRun'))
  return { duplicate: count === 0 }
}
