import { hash } from 'node:crypto'
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http'
import { PetrelError, toFailure } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import { validate } from '../../api/validate.js'
import type { Caller } from '../../service/authenticator.js'
import { asTooLarge, HttpError, statusOf, unauthorized } from './errors.js'
import { askToReconnect, isEventSource } from './event-stream.js'
import { type InflightRequest, InflightRequests } from './inflight-requests.js'
import { bodyOf, holdsBytes, idempotencyKeySchema, queryOf, readBytes } from './input.js'
import type { NodeComponents } from './node-components.js'
import { originError } from './origin-check.js'
import { NEXT_CURSOR } from './paging.js'
import { RequestContext } from './request-context.js'
import { type Exchange, type Route, takesKey } from './route.js'
import { choose, methodsOf, paramsOf, Router } from './router.js'
import { ROUTES } from './routes/index.js'
import { paramsInHeader, SECRET_HEADER, withLeaseFromHeader } from './secret-header.js'

/** A caller that leaves its answer unread for this long is cut off. */
const STALLED_MS = 30_000
/** It covers no session, and may change nothing. */
const ANONYMOUS: Caller = { scope: { kind: 'read', prefixes: [] } }
const GONE = new PetrelError('CLOSED', 'the caller has gone')
/** As nginx has it: for the count of requests, and never sent. */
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

/** Takes each HTTP call past the guards to its route, and writes the answer. */
class HttpServer {
  private readonly router = new Router(ROUTES)
  private readonly inflightRequests: InflightRequests

  constructor(private readonly node: NodeComponents) {
    this.inflightRequests = new InflightRequests(node)
    node.service.attach(this.inflightRequests)
    node.counters.noteLeader(node.replica.raft)
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const inflight: InflightRequest = { bodyBytes: 0, ending: new AbortController() }
    const closed = whenClosed(request, response).then(() => inflight.ending.abort(GONE))
    const [, path = '', search = ''] = /^([^?]*)\??(.*)$/s.exec(request.url ?? '') ?? []
    const routes = this.router.at(path)
    const label = routes[0]?.path ?? 'unknown'
    let refusedWith: number | undefined
    try {
      this.applyOriginPolicy(request, response)
      if (request.method === 'OPTIONS' && routes.length > 0) answerPreflight(routes, response)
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
    this.inflightRequests.leave(inflight)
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

  private async receive(
    route: Route,
    inflight: InflightRequest,
    { path, search }: { path: string; search: string },
    request: IncomingMessage,
    response: ServerResponse,
  ): Promise<Exchange> {
    const { node, inflightRequests } = this
    const bearer = request.headers.authorization?.replace(/^Bearer +/i, '')
    const address = addressOf(request)
    let caller = ANONYMOUS
    // A probe must learn how the node is, however full it is.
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
      const context = new RequestContext(node, inflightRequests, {
        caller,
        bearer,
        address,
        idempotencyKey: key === undefined ? undefined : validate(idempotencyKeySchema, key, 'Idempotency-Key'),
        // A message's addressees are in the query. How long its caller waits makes no other call of it.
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

  /** Returns the status under which the call is counted. */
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
      // By the route, since a path may hold the id of a lease.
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
    'access-control-allow-headers': `authorization, content-type, idempotency-key, last-event-id, ${SECRET_HEADER}`,
    'access-control-max-age': '600',
  })
  response.end()
}

/** An answer that waits behind another on its connection is not told when that connection closes. */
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
