import { hash } from 'node:crypto'
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http'
import { PetrelError, toFailure } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { validate } from '../../api/validate.js'
import type { Caller } from '../../service/authenticator.js'
import { doneKeysOf, idempotencyKeySchema } from './idempotency-headers.js'
import { asTooLarge, HttpError, statusOf, unauthorized } from './errors.js'
import { askToReconnect, isEventSource } from './event-stream.js'
import { HttpFrontend } from './frontend.js'
import type { InflightRequest } from './inflight-requests.js'
import { bodyOf, holdsBytes, queryOf, readBytes } from './input.js'
import type { NodeComponents } from './node-components.js'
import { originError } from './origin-check.js'
import { NEXT_CURSOR } from './paging.js'
import { RequestContext } from './request-context.js'
import { type Exchange, type Route, takesKey } from './route.js'
import { choose, methodsOf, paramsOf, Router } from './router.js'
import { ROUTES } from './routes/index.js'
import { paramsInHeader, SECRET_HEADER, withLeaseFromHeader } from './secret-header.js'

/** A caller that leaves its response unread for this long is disconnected. */
const STALLED_MS = 30_000
/** The caller of a public route, who may read no session and change nothing. */
const ANONYMOUS: Caller = { scope: { kind: 'read', prefixes: [] } }
const GONE = new PetrelError('CLOSED', 'the caller has gone')
/** The status under which a request is counted if its caller has disconnected, as in nginx. No response has it. */
const CALLER_GONE_STATUS = 499

export function checkOrigin(
  { config, service }: NodeComponents,
  { headers }: IncomingMessage,
): PetrelError | undefined {
  return originError(headers, config, () => service.view.notice().members.map(({ endpoint }) => endpoint))
}

export const addressOf = ({ socket }: IncomingMessage): string =>
  (socket.remoteAddress ?? '').replace(/^::ffff:(?=\d+\.)/, '')

export function httpService(node: NodeComponents): RequestListener {
  const service = new HttpServer(node)
  return (request, response) => void service.serve(request, response)
}

/** Serves each HTTP request: checks its origin and token, reads its input, runs its route, and writes the response. */
class HttpServer {
  private readonly router = new Router(ROUTES)
  private readonly frontend: HttpFrontend

  constructor(private readonly node: NodeComponents) {
    this.frontend = new HttpFrontend(node)
    node.service.attach(this.frontend)
    node.counters.noteLeader(node.replica.raft)
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const inflight: InflightRequest = { bodyBytes: 0, ending: new AbortController() }
    const closed = whenClosed(request, response).then(() => inflight.ending.abort(GONE))
    const [, fullPath = '', search = ''] = /^([^?]*)\??(.*)$/s.exec(request.url ?? '') ?? []
    const { pathPrefix } = this.node.config
    const path = pathPrefix && fullPath.startsWith(`${pathPrefix}/`) ? fullPath.slice(pathPrefix.length) : fullPath
    const routes = this.router.at(path)
    const label = routes[0]?.path ?? 'unknown'
    let refusedWith: number | undefined
    try {
      this.applyOriginPolicy(request, response)
      // The dashboard finds its files relative to its own address, which must therefore end in a slash.
      if (fullPath === pathPrefix && routes.length === 0) response.writeHead(308, { location: `${pathPrefix}/` }).end()
      else if (request.method === 'OPTIONS' && routes.length > 0) answerPreflight(routes, response)
      else {
        const route = choose(routes, request.method)
        const exchange = await this.receive(route, inflight, { path, search }, request, response)
        const answer = await route.handle(exchange)
        if (typeof route.answer === 'string') sendJson(response, answer)
      }
    } catch (error) {
      refusedWith = this.sendError(response, inflight, label, error, isEventSource(routes[0], request))
    }
    this.node.counters.noteRequest(label, refusedWith ?? response.statusCode)
    if (response.socket?.writableLength) response.setTimeout(STALLED_MS, () => response.destroy())
    await closed
    this.frontend.inflightRequests.leave(inflight)
  }

  private applyOriginPolicy(request: IncomingMessage, response: ServerResponse): void {
    response.setHeader('cache-control', 'no-store').setHeader('x-content-type-options', 'nosniff')
    const refusal = checkOrigin(this.node, request)
    if (refusal) throw refusal
    const { origin } = request.headers
    if (origin === undefined) return
    response.setHeader('access-control-allow-origin', origin).setHeader('vary', 'origin')
    response.setHeader('access-control-expose-headers', `idempotent-replayed, retry-after, ${NEXT_CURSOR}`)
  }

  /** Authenticates and admits a request, and reads and validates its input. */
  private async receive(
    route: Route,
    inflight: InflightRequest,
    { path, search }: { path: string; search: string },
    request: IncomingMessage,
    response: ServerResponse,
  ): Promise<Exchange> {
    const { node, frontend } = this
    const { inflightRequests } = frontend
    const bearer = request.headers.authorization?.replace(/^Bearer +/i, '')
    const address = addressOf(request)
    let caller = ANONYMOUS
    // A public route bypasses admission, because a health probe must be answered however busy the node is.
    if (route.access !== 'public') {
      inflightRequests.enter(inflight)
      caller = await this.authenticate(bearer)
      inflightRequests.admit(inflight, caller, route.access === 'vital')
    }
    const { limits } = node.replica.machine.settings
    const isMessage = route.body === 'message'
    const max = isMessage && holdsBytes(request) ? LIMITS.bodyBytes : limits.frameBytes
    const bytes = route.method === 'GET' ? undefined : await readBytes(request, inflight, inflightRequests, max)
    try {
      const params = { ...paramsOf(route, path), ...paramsInHeader(route, request) }
      const query = route.access === 'public' ? {} : queryOf(route, withLeaseFromHeader(route, search, request))
      const body = bytes && bodyOf(route, request, bytes, limits)
      const key = takesKey(route) ? request.headers['idempotency-key'] : undefined
      const context = new RequestContext(node, frontend, {
        caller,
        bearer,
        address,
        idempotencyKey: key === undefined ? undefined : validate(idempotencyKeySchema, key, 'Idempotency-Key'),
        doneKeys: takesKey(route) ? doneKeysOf(request) : [],
        // The query of a message names its addressees, so it is part of what was asked. `wait` is left out, because a
        // repeat that waits longer is still the same request.
        asked: [
          route.name,
          params,
          ...(isMessage && bytes ? [{ ...(query as object), wait: 0 }, hash('sha256', bytes)] : [body]),
        ],
        signal: inflight.ending.signal,
        onReplay: () => response.setHeader('idempotent-replayed', 'true'),
      })
      return { params, query, body, context, request, response }
    } catch (error) {
      return asTooLarge(error)
    }
  }

  private authenticate(bearer: string | undefined): Promise<Caller> {
    return new Promise((resolve, reject) => {
      this.node.service.authenticator.authenticate(bearer, (caller) => {
        if (!(caller instanceof PetrelError)) return resolve(caller)
        if (caller.code !== 'FORBIDDEN') return reject(caller)
        const hint = bearer === undefined ? ', or send the header "Authorization: Bearer TOKEN"' : ''
        reject(unauthorized(caller.message + hint))
      })
    })
  }

  /** Sends the error, if the response can still take it, and returns the status under which the request is counted. */
  private sendError(
    response: ServerResponse,
    { caller }: InflightRequest,
    route: string,
    thrown: unknown,
    toEventSource: boolean,
  ): number {
    let error: PetrelError
    if (thrown instanceof PetrelError) error = thrown
    else {
      // The log names the route and not the path, since a path may contain a lease's secret.
      this.node.logger.warn({ err: thrown, route }, 'could not answer an HTTP call')
      error = new HttpError(500, 'OUTCOME_UNKNOWN', 'the node could not answer; its log says why')
    }
    if (response.headersSent) return response.destroy().statusCode
    if (error === GONE) return CALLER_GONE_STATUS
    if (error.code === 'FORBIDDEN' && caller && this.node.service.authenticator.isRevoked(caller)) {
      error = unauthorized(error.message)
    }
    const status = statusOf(error)
    if (toEventSource && (status === 429 || status === 503)) {
      askToReconnect(response, error)
      return status
    }
    response.statusCode = status
    if (status === 429 || error.code === 'UNAVAILABLE') response.setHeader('retry-after', '1')
    if (error instanceof HttpError) response.setHeaders(new Map(Object.entries(error.headers)))
    sendJson(response, { error: toFailure(error) })
    return status
  }
}

function sendJson(response: ServerResponse, body: unknown): void {
  response.setHeader('content-type', 'application/json').end(`${JSON.stringify(body)}\n`)
}

function answerPreflight(routes: Route[], response: ServerResponse): void {
  response.writeHead(204, {
    allow: methodsOf(routes),
    'access-control-allow-methods': methodsOf(routes),
    'access-control-allow-headers': `authorization, content-type, idempotency-done, idempotency-key, last-event-id, traceparent, tracestate, ${SECRET_HEADER}`,
    'access-control-max-age': '600',
  })
  response.end()
}

/**
 * Resolves when the response or its connection has closed. The socket is watched too, because a pipelined response that
 * waits behind another gets no `close` event when the connection closes.
 */
function whenClosed({ socket }: IncomingMessage, response: ServerResponse): Promise<void> {
  return new Promise((resolve) => {
    const onClose = (): void => {
      socket.off('close', onClose)
      resolve()
    }
    response.once('close', onClose)
    socket.setMaxListeners(0).once('close', onClose)
  })
}
