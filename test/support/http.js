import { once } from 'node:events'
import http from 'node:http'
import { text } from 'node:stream/consumers'
import { eventually } from '#chaos/process/child.js'

/** Resolves when the headers have come. */
export async function send(endpoint, route, body, headers = {}, signal = undefined) {
  const [host, port] = endpoint.split(':')
  const [method, path] = route.split(' ')
  const request = http.request({ host, port, method, path, headers, signal, agent: false })
  request.end(typeof body === 'object' && !Buffer.isBuffer(body) ? JSON.stringify(body) : body)
  const [response] = await once(request, 'response')
  request.on('error', () => undefined)
  return response
}

/** Calls one node, as in `api('POST /v1/leases', { ttl })`. `outcome` is the status and any error's code. */
export const apiOf =
  (endpoint, always = {}) =>
  async (route, body, headers, signal) => {
    const response = await send(endpoint, route, body, { ...always, ...headers }, signal)
    const raw = await text(response)
    const answer = response.headers['content-type'] === 'application/json' ? JSON.parse(raw) : raw
    const outcome = [response.statusCode, answer.error?.code].join(' ').trim()
    return { outcome, body: answer, headers: response.headers }
  }

export const leaseOn = async (api) => (await api('POST /v1/leases', { ttl: '5m' })).body.id

export const keyed = (key) => ({ 'idempotency-key': key })

export function eventsIn(stream) {
  const matches = stream.matchAll(/^(?:id: (\d+)\n)?event: (\w+)\ndata: (.*)\n\n/gm)
  return [...matches].map(([, id, type, data]) => ({ id: id && Number(id), type, data: JSON.parse(data) }))
}

export async function watch(t, endpoint, session, headers) {
  const response = await send(endpoint, `GET /v1/sessions/${encodeURIComponent(session)}/events`, undefined, headers)
  let stream = ''
  response.setEncoding('utf8').on('data', (chunk) => (stream += chunk))
  response.on('error', () => undefined)
  t.teardown(() => response.destroy())
  return {
    events: () => eventsIn(stream),
    sees: (wanted) => eventually(() => eventsIn(stream).find(({ type }) => type === wanted)),
  }
}

export async function metricOf(api, name) {
  const { body } = await api('GET /metrics')
  return Number(
    body
      .split('\n')
      .find((line) => line.startsWith(`${name} `))
      ?.slice(name.length),
  )
}

/** Until that many calls are open on the node, beside the one that asks. */
export const untilOpen = (api, calls) =>
  eventually(async () => (await metricOf(api, 'petrel_connections')) === calls + 1)
