import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { ProxyNetwork } from '#chaos/process/proxy.js'
import { parseAddress } from '#src/api/address.js'

function listenTo(t, socket) {
  const end = { socket, heard: '' }
  socket.on('data', (text) => (end.heard += text)).on('error', () => undefined)
  t.teardown(() => socket.destroy())
  return end
}

/** The two ends of a connection from `a` to `b` through a proxy. */
async function linked(t) {
  const network = new ProxyNetwork()
  const server = createServer().listen(0, '127.0.0.1')
  t.teardown(() => (network.close(), server.close()))
  await once(server, 'listening')
  const address = parseAddress(await network.route('a', 'b', `127.0.0.1:${server.address().port}`))
  const dial = () => listenTo(t, connect(address))
  const a = dial()
  const [socket] = await once(server, 'connection')
  return { network, dial, a, b: listenTo(t, socket) }
}

t.test('silence holds one direction back, and loses nothing', async (t) => {
  const { network, a, b } = await linked(t)
  const heal = network.impair([['a', 'b']], 'silence')
  a.socket.write('held')
  await eventually(() => network.counts.chunksSilenced > 0)
  b.socket.write('free')
  await eventually(() => a.heard === 'free')
  t.equal(b.heard, '')
  const more = 'x'.repeat(8_000_000)
  a.socket.end(more)
  heal()
  await eventually(() => a.socket.destroyed && b.socket.destroyed)
  t.ok(b.heard === `held${more}`)
})

t.test('bytes keep their order when a delay ends', async (t) => {
  const { network, a, b } = await linked(t)
  const heal = network.impair([['a', 'b']], { delayMs: 100 })
  a.socket.write('1')
  await eventually(() => network.counts.chunksDelayed > 0)
  heal()
  a.socket.write('2')
  await eventually(() => b.heard.length === 2)
  t.equal(b.heard, '12')
})

t.test('a reset closes connections, and new ones until it ends', async (t) => {
  const { network, dial, a, b } = await linked(t)
  const heal = network.impair([['b', 'a']], 'reset')
  const refused = dial()
  await eventually(() => [a, b, refused].every(({ socket }) => socket.destroyed))
  heal()
  t.equal(network.counts.connectionsReset, 2)
})
