// A mock of a language model's API, and the function with which the workers call it.
import { once } from 'node:events'
import { createServer, get } from 'node:http'
import { json } from 'node:stream/consumers'

export const LIMITS = { requests: 50, tokens: 20_000 }
/** A call uses between 380 and 420 tokens, and its caller learns how many only from the reply. */
export const MAX_TOKENS = 420
/** The limits are for one second. The API checks them over 0.9 s, since calls take different times to reach it. */
export const WINDOW_MS = 900
const ANSWER_MS = 50
/**
 * A call that took longer than this to arrive is counted at the time when it was sent. An overloaded machine can hold a
 * call up for any length of time after it has left the worker, and no rate limiter can prevent that.
 */
const MAX_TRANSIT_MS = 10

/** Reads a clock that all the processes of one machine share, in milliseconds. */
export const now = () => Number(process.hrtime.bigint()) / 1e6

export const usageOf = (calls) => ({
  requests: calls.length,
  tokens: calls.reduce((sum, { tokens }) => sum + tokens, 0),
})

/** Adds up the calls in the window that ends at the time `end`. */
export const usageInWindow = (calls, end) => usageOf(calls.filter(({ at }) => at > end - WINDOW_MS && at <= end))

/** Starts the API, which records every call in `calls`, and answers 429 to a call that is over a limit. */
export async function startApi() {
  const calls = []
  const server = createServer(({ headers }, response) => {
    const [sentAt, arrivedAt] = [Number(headers['sent-at']), now()]
    const heldUp = arrivedAt - sentAt > MAX_TRANSIT_MS
    const tokens = MAX_TOKENS - Math.round(40 * Math.random())
    const at = heldUp ? sentAt : arrivedAt
    calls.push({ at, heldUp, tokens, tenant: headers.tenant })
    const used = usageInWindow(calls, at)
    if (used.requests > LIMITS.requests || used.tokens > LIMITS.tokens) response.writeHead(429).end('{}')
    else setTimeout(() => response.end(JSON.stringify({ tokens })), ANSWER_MS)
  })
  // The server keeps idle connections open, or it could close one just as a worker sends a call on it.
  server.keepAliveTimeout = 0
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return { calls, url: `http://127.0.0.1:${server.address().port}/`, close: () => server.close() }
}

export async function callModel(tenant) {
  const headers = { tenant, 'sent-at': now() }
  const [response] = await once(get(process.env.LLM_URL, { headers }), 'response')
  return { status: response.statusCode, ...(await json(response)) }
}
