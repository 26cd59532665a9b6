// The only file that uses the OpenTelemetry API. The package is optional, so this file imports nothing but its types,
// and keeps those out of the declarations that users' compilers read.
import type * as OpenTelemetry from '@opentelemetry/api'
import { PetrelError } from '../../api/errors.js'
import { EXPECTED_TRACEPARENT, parseTraceparent } from '../../api/traceparent.js'
import { messageOf } from '../../base/assert.js'

type Api = typeof OpenTelemetry

export type Attributes = Record<string, string | string[] | number | undefined>

/** A span that has begun. Its methods never throw, so a faulty span processor cannot make a client lose a grant. */
export interface OpenSpan {
  /** Marks the span as failed. Only the first error counts. */
  fail(error: unknown): void
  /** Ends the span. Later calls have no effect. */
  end(attributes?: Attributes): void
  /** Calls `work` with this span as the active one. */
  activate<T>(work: () => T): T
  /** Begins another span under the same parent. */
  beginSibling(name: string, attributes: Attributes): OpenSpan | undefined
}

/** One call of a task's or a group's handler. */
export interface HandlerCall {
  name: string
  traceparent: string | undefined
  attributes: Attributes
  /** If this has aborted when the handler ends, its reason is the span's error. */
  signal?: AbortSignal
}

/**
 * All 1.x copies of the API package share the registered SDK through this global. Looking there first spares a program
 * without an SDK from loading the package, and from building spans that nothing records.
 */
const REGISTRY = Symbol.for('opentelemetry.js.api.1')
const globals = globalThis as { [REGISTRY]?: { trace?: unknown } }

/** Throws unless the option `openTelemetry` is the API's module. */
export function checkOpenTelemetry(given: unknown): void {
  const { trace, context, diag, ROOT_CONTEXT } = (given ?? {}) as Partial<Api>
  if (given === undefined || (trace && context && diag && ROOT_CONTEXT)) return
  throw new PetrelError('INVALID', "openTelemetry: expected the module of import * as api from '@opentelemetry/api'")
}

/** Makes one client's spans. An SDK may be registered at any time, also after the client has connected. */
export class Tracing {
  private loaded: { api: Api | undefined } | undefined

  /** `load` returns the API's module, or undefined if it is not installed. */
  constructor(private readonly load: () => unknown) {}

  get isOn(): boolean {
    return this.api !== undefined
  }

  /** Returns the `traceparent` that a caller has given as an option, or else that of the active span, if any. */
  traceparentFor(given: unknown): string | undefined {
    if (given !== undefined) {
      const traceparent = parseTraceparent(given)
      if (traceparent === undefined) throw new PetrelError('INVALID', `traceparent: ${EXPECTED_TRACEPARENT}`)
      return traceparent
    }
    const { api } = this
    const active = api?.trace.getSpanContext(api.context.active())
    if (!active) return undefined
    const flags = active.traceFlags.toString(16).padStart(2, '0')
    return parseTraceparent(`00-${active.traceId}-${active.spanId}-${flags}`.toLowerCase())
  }

  /** Begins a span under the active one. */
  begin(name: string, attributes: Attributes): OpenSpan | undefined {
    const { api } = this
    return api && beginSpan(api, name, { attributes }, api.context.active())
  }

  /**
   * Calls a handler in a span whose parent is the given `traceparent`. The context that is active here is ignored,
   * because it belongs to whichever call happened to open the socket.
   */
  handle<T>(describe: () => HandlerCall, work: () => T | Promise<T>): T | Promise<T> {
    const { api } = this
    if (!api) return work()
    const { name, traceparent, attributes, signal } = describe()
    const span = beginSpan(api, name, { attributes, kind: api.SpanKind.CONSUMER }, contextOf(api, traceparent))
    return span ? runIn(span, work, signal) : work()
  }

  private get api(): Api | undefined {
    if (globals[REGISTRY]?.trace === undefined) return undefined
    return (this.loaded ??= { api: this.load() as Api | undefined }).api
  }
}

function contextOf({ trace, ROOT_CONTEXT }: Api, traceparent: string | undefined): OpenTelemetry.Context {
  if (traceparent === undefined) return ROOT_CONTEXT
  const [, traceId = '', spanId = '', flags = ''] = traceparent.split('-')
  return trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId, traceFlags: parseInt(flags, 16), isRemote: true })
}

async function runIn<T>(span: OpenSpan, work: () => T | Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  try {
    return await span.activate(work)
  } catch (error) {
    if (!signal?.aborted) span.fail(error)
    throw error
  } finally {
    if (signal?.aborted) span.fail(signal.reason)
    span.end()
  }
}

function beginSpan(
  api: Api,
  name: string,
  options: OpenTelemetry.SpanOptions,
  parent: OpenTelemetry.Context,
): OpenSpan | undefined {
  function guarded<T>(call: () => T): T | undefined {
    try {
      return call()
    } catch (error) {
      api.diag.error(`petrel: the span "${name}" could not be recorded`, error)
      return undefined
    }
  }
  const span = guarded(() => api.trace.getTracer('petrel').startSpan(name, options, parent))
  if (!span) return undefined
  let state: 'open' | 'failed' | 'ended' = 'open'
  return {
    fail(error) {
      if (state !== 'open') return
      state = 'failed'
      guarded(() => {
        const message = messageOf(error)
        span.setStatus({ code: api.SpanStatusCode.ERROR, message })
        span.setAttribute('error.type', errorTypeOf(error))
        span.recordException(error instanceof Error ? error : message)
      })
    },
    end(attributes = {}) {
      if (state === 'ended') return
      state = 'ended'
      guarded(() => span.setAttributes(attributes).end())
    },
    activate: (work) => api.context.with(api.trace.setSpan(parent, span), work),
    beginSibling: (sibling, attributes) => beginSpan(api, sibling, { attributes }, parent),
  }
}

/** `_OTHER` is the value that OpenTelemetry's conventions give to an error without a type. */
const errorTypeOf = (error: unknown): string =>
  error instanceof PetrelError ? error.code : error instanceof Error ? error.name : '_OTHER'
