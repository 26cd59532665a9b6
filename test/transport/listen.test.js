import { once } from 'node:events'
import { createServer } from 'node:net'
import t from 'tap'
import { rememberAnswer } from '#src/base/resolver.js'
import { coverOtherFamily } from '#src/node/listen.js'

/** An address reserved for documentation, which no host has. */
const PUBLIC_IPV6 = '2001:db8::1'

/** Covers the addresses of a name, and stops at the first line that is logged. */
async function cover(wildcard, insecure) {
  rememberAnswer('node.test', [
    { address: PUBLIC_IPV6, family: 6 },
    { address: '127.0.0.1', family: 4 },
  ])
  const seen = { opened: [], logged: [], warned: [] }
  const stop = new AbortController()
  const record = (list) => (address, message) => {
    list.push({ host: address.host, message })
    stop.abort()
  }
  const logger = { info: record(seen.logged), warn: record(seen.warned) }
  const place = { listening: `${wildcard}:${await freePort()}`, advertised: 'node.test:7401', insecure }
  await coverOtherFamily(place, async ({ host }) => void seen.opened.push(host), logger, stop.signal)
  return seen
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}

t.test('an insecure node on 0.0.0.0 leaves the IPv6 address of its name closed, and says why', async (t) => {
  const { opened, warned } = await cover('0.0.0.0', true)
  t.same(opened, [])
  t.match(warned, [{ host: PUBLIC_IPV6, message: /insecure.*set listen to \[::\]/ }])
})

t.test('each extra address that is opened is logged', async (t) => {
  for (const insecure of [false, true]) {
    const { opened, logged, warned } = await cover('[::]', insecure)
    t.same([opened, logged.map(({ host }) => host), warned], [['127.0.0.1'], ['127.0.0.1'], []])
  }
})
