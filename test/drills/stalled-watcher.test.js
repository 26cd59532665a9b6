import { once } from 'node:events'
import t from 'tap'
import { WebSocket } from 'ws'
import { clientOf, startCluster } from '../support/real.js'
import { COUNTER } from '../support/sim.js'

t.test('a watcher that reads nothing is cut off rather than skipped, and the node goes on', async (t) => {
  const cluster = await startCluster(t, { size: 1 })
  const socket = new WebSocket(`ws://${cluster.endpoints[0]}`)
  const fences = []
  socket.on('message', (data) => {
    for (const { events = [] } of JSON.parse(data))
      for (const { type, fence } of events) if (type === 'started') fences.push(fence)
  })
  const closed = new Promise((resolve) => socket.on('close', resolve).on('error', resolve))
  await once(socket, 'open')
  socket.send(
    JSON.stringify([
      { type: 'hello', version: 1, client: 'a-reader-that-stalls' },
      { type: 'watch', session: 'counter', since: 0 },
    ]),
  )
  socket.pause()
  const client = await clientOf(t, cluster.endpoints)
  await client.createSession('counter', COUNTER, { force: true })
  const label = '€'.repeat(1000)
  const FIRES = 14_000
  await Promise.all(Array.from({ length: FIRES }, () => client.action('counter', 'add').fire({ label })))
  socket.resume()
  await closed
  t.ok(fences.length < FIRES && fences.every((fence, at) => fence === at + 1), `${fences.length} events with no gap`)
})
