// A mock of the shop's other systems: the warehouse, the payment provider and the carrier.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'

/**
 * Starts the mock. Like a real payment API, it carries out a call only the first time that it sees the call's
 * idempotency key. `calls` has every call, and `effects` only those that were carried out.
 */
export async function startBackend() {
  const calls = []
  const effects = new Map()
  const server = createServer(async (request, response) => {
    const call = await json(request)
    calls.push(call)
    if (!effects.has(call.key)) effects.set(call.key, call)
    const looks = [...effects.values()].filter(({ task, order }) => task === 'track' && order === call.order)
    response.end(JSON.stringify(call.task === 'track' ? { delivered: looks.length >= 3 } : { ok: true }))
  })
  // The server keeps idle connections open, or it could close one just as a worker sends a call on it.
  server.keepAliveTimeout = 0
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return { calls, effects, url: `http://127.0.0.1:${server.address().port}/`, close: () => server.close() }
}
