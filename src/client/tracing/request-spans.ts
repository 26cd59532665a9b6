// The spans of a request: one for its wait, and then one for as long as its grant is held.
import type { OperationOf } from '../../api/commands.js'
import { sessionOf } from '../../api/session-operations.js'
import type { HeldGrant } from '../sessions/grant.js'
import type { Attributes, Tracing } from './tracing.js'

function attributesOf({ targets, label, owner }: OperationOf<'request'>, client: string | undefined): Attributes {
  return {
    'petrel.resources': targets.map(sessionOf),
    'petrel.actions': targets.map(({ action }) => action),
    'petrel.label': label,
    'petrel.owner': owner,
    'petrel.client': client,
  }
}

/** Calls `send` and records its wait. The grant gets the span of its hold, unless it finished as it started. */
export async function traceRequest(
  { tracing, name }: { tracing: Tracing; name: string | undefined },
  operation: OperationOf<'request'>,
  signal: AbortSignal | undefined,
  send: () => Promise<HeldGrant | undefined>,
): Promise<HeldGrant | undefined> {
  const attributes = attributesOf(operation, name)
  const wait = tracing.begin('petrel wait', attributes)
  let grant: HeldGrant | undefined
  try {
    grant = await send()
  } catch (error) {
    const isCancelled = signal?.aborted === true && error === signal.reason
    if (!isCancelled) wait?.fail(error)
    wait?.end({ 'petrel.outcome': isCancelled ? 'cancelled' : 'failed' })
    throw error
  }
  const granted = { 'petrel.fence': grant?.fence, 'petrel.waited_ms': grant?.waited }
  wait?.end({ ...granted, 'petrel.outcome': grant ? 'granted' : 'blocked' })
  grant?.trace(() => wait?.beginSibling('petrel hold', { ...attributes, ...granted }), operation.owner !== undefined)
  return grant
}
