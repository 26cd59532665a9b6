// Clients that stop reading or sending, against a node whose heap is far smaller than what they would make it hold.
import { once } from 'node:events'
import { connect } from 'node:net'
import { connect as connectClient } from 'petrel'
import t from 'tap'
import { Child, eventually, PETREL } from '#chaos/process/child.js'
import { ProcessCluster } from '#chaos/process/cluster.js'
import { parseAddress } from '#src/api/address.js'
import { upTo } from '../support/messaging.js'
import { RawClient, UPGRADE, webSocketFrame } from '../support/raw-client.js'
import { temporaryFolder } from '../support/temporary.js'

const MIB = 1024 * 1024
const HEAP_MIB = 128
/** Each throw enables or disables a hundred actions with long names, which is 100 KB of events. */
const lamps = upTo(100).map((at) => [`${at}`.padEnd(1000, '.'), { need: 'lit' }])
const SWITCH = {
  protocol: 'switch',
  places: { lit: 0 },
  actions: { on: { give: 'lit' }, off: { take: 'lit' }, ...Object.fromEntries(lamps) },
}
const FIRES = 150

async function start(t) {
  const [{ endpoint, configFile }] = (await ProcessCluster.found(await temporaryFolder(t), 1)).nodes
  const [program, main] = PETREL
  const node = new Child([program, `--max-old-space-size=${HEAP_MIB}`, main, 'serve', '--config', configFile])
  t.teardown(() => node.stop())
  await node.prints(/"serving"/)
  const client = await connectClient({ endpoints: endpoint })
  t.teardown(() => client.close())
  const sockets = []
  t.teardown(() => sockets.forEach((socket) => socket.destroy()))
  async function open() {
    const socket = connect(parseAddress(endpoint)).on('error', () => undefined)
    await once(socket, 'connect')
    sockets.push(socket)
    return socket
  }
  return { node, endpoint, client, open }
}

t.test('watchers that read nothing are cut off, and one that reads hears every event', async (t) => {
  const { node, endpoint, client, open } = await start(t)
  await client.createSession('switch', SWITCH, { force: true })
  for (let count = 0; count < 15; count++) {
    const watcher = await RawClient.admitted(endpoint)
    t.teardown(() => watcher.close())
    await watcher.ask([{ type: 'watch', session: 'switch', since: 0 }], 'picture')
    watcher.socket.pause()
    const stream = await open()
    stream.write(`GET /v1/sessions/switch/events HTTP/1.1\r\nHost: ${endpoint}\r\n\r\n`)
    t.match(String((await once(stream, 'data'))[0]), /200 OK/)
    stream.pause()
  }
  const fences = []
  // Without the library, which would reconnect by itself and so hide being cut off.
  const reader = await RawClient.admitted(endpoint)
  t.teardown(() => reader.close())
  await reader.ask([{ type: 'watch', session: 'switch', since: 0 }], 'picture')
  reader.socket.removeAllListeners('message').on('message', (frame) => {
    for (const { events = [] } of JSON.parse(frame))
      for (const { type, fence } of events) if (type === 'started') fences.push(fence)
  })
  for (let count = 0; count < FIRES; count++) await client.action('switch', count % 2 ? 'off' : 'on').fire()
  await eventually(() => fences.length === FIRES || reader.closed)
  t.same(fences, upTo(FIRES, 1))
  t.match(node.stdout, /memory for clients is used up/)
})

t.test('a client that asks for more than the heap holds is answered as it reads', async (t) => {
  const { node, endpoint, client } = await start(t)
  await client.createSession('switch', SWITCH, { force: true })
  const reader = await RawClient.admitted(endpoint)
  t.teardown(() => reader.close())
  let answers = 0
  reader.socket.removeAllListeners('message').on('message', (frame) => (answers += JSON.parse(frame).length))
  reader.send(upTo(500).map((id) => ({ type: 'query', id, query: { type: 'session', name: 'switch' } })))
  await eventually(() => answers === 500 || reader.closed)
  t.equal(answers, 500)
  t.notMatch(node.stdout, /memory for clients is used up/)
})

t.test('unfinished frames and bodies are dropped, and a caller that sends is served', async (t) => {
  const { endpoint, client, open } = await start(t)
  const grant = await client.lock('kept').acquire()
  const part = Buffer.alloc(MIB - 1024, ' ')
  const post = `POST /v1/leases HTTP/1.1\r\nHost: ${endpoint}\r\nContent-Length: ${MIB}\r\n\r\n`
  const beginnings = {
    frames: Buffer.concat([UPGRADE, webSocketFrame(part, { length: MIB })]),
    bodies: Buffer.concat([Buffer.from(post), part]),
  }
  for (const [kind, beginning] of Object.entries(beginnings)) {
    let dropped = 0
    for (let count = 0; count < 60; count++) {
      const socket = await open()
      socket.on('data', (chunk) => String(chunk).includes(' 429 ') && socket.destroy()).on('close', () => dropped++)
      await new Promise((written) => socket.write(beginning, written))
    }
    await eventually(() => dropped >= 60 - HEAP_MIB / 8, 15_000)
    t.pass(`${dropped} of 60 ${kind} were dropped`)
  }
  const answer = await fetch(`http://${endpoint}/v1/leases`, { method: 'POST', body: '{}'.padEnd(MIB / 2) })
  t.ok(answer.ok)
  t.equal(await grant.release(), true)
})
