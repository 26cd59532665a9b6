import { once } from 'node:events'
import t from 'tap'
import { WebSocket } from 'ws'
import { clientOf, startCluster } from '../support/real.js'

/** Each throw enables or disables a hundred actions with long names, which is 100 KB of events. */
const lamps = Array.from({ length: 100 }, (_, at) => [`${at}`.padEnd(1000, '.'), { need: 'lit' }])
const SWITCH = {
  protocol: 'switch',
  places: { lit: 0 },
  actions: { on: { give: 'lit' }, off: { take: 'lit' }, ...Object.fromEntries(lamps) },
}
const FIRES = 1000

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
      { type: 'watch', session: 'switch', since: 0 },
    ]),
  )
  socket.pause()
  const client = await clientOf(t, cluster.endpoints)
  await client.createSession('switch', SWITCH, { force: true })
  for (let count = 0; count < FIRES; count++) await client.action('switch', count % 2 ? 'off' : 'on').fire()
  socket.resume()
  await closed
  t.ok(fences.length < FIRES && fences.every((fence, at) => fence === at + 1), `${fences.length} events with no gap`)
})
