import { once } from 'node:events'
import { readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { WebSocket } from 'ws'
import { loadConfig } from '#src/node/config.js'
import { untilHeapsReported } from '../support/heaps.js'
import { clientOf, petrelFor, startCluster } from '../support/real.js'

const cluster = await startCluster(t)
const petrel = petrelFor(t, cluster.endpoints)
const states = async () => (await cluster.status()).nodes.map(({ reachable, stateHash }) => [reachable, stateHash])
await untilHeapsReported(cluster)
const untouched = await states()

const HELLO = { type: 'hello', version: 1, client: 'a-key-of-sixteen-characters' }
const OPEN = { type: 'open', ttl: 60_000, tag: 0 }
const batchOf = (...operations) => ({ type: 'batch', lease: 1, seq: 0, ack: 0, operations })
const afterOpen = (message) => JSON.stringify([HELLO, OPEN, message])

const BAD_FRAMES = [
  ['{"type":', 'INVALID', /not valid JSON/],
  ['{}', 'INVALID', /must be a JSON array/],
  ['[null]', 'INVALID', /malformed message/],
  [Buffer.from('[]'), 'INVALID', /must be text/],
  [JSON.stringify([OPEN]), 'INVALID', /begins with one hello/],
  [JSON.stringify([{ ...HELLO, version: 2, novelty: true }]), 'INVALID', /version 2/],
  [afterOpen({ type: 'explode' }), 'INVALID', /malformed message: type/],
  [afterOpen({ ...OPEN, ttl: 1 }), 'INVALID', /ttl/],
  [afterOpen({ ...OPEN, client: 'someone else' }), 'INVALID', /client/],
  // A definition is validated on another thread, and the hello is answered meanwhile.
  [
    afterOpen(batchOf({ type: 'create', session: 's', definition: '{"protocol":1}' })),
    'INVALID',
    /protocol: expected/,
    ['cluster'],
  ],
  [afterOpen(batchOf({ type: 'deploy', definition: '{"workflow":1}' })), 'INVALID', /workflow: expected/, ['cluster']],
  [afterOpen(batchOf(...Array(2000).fill({ type: 'skip' }))), 'LIMIT', /at most 1024/],
  ['['.repeat(400_000) + ']'.repeat(400_000), 'LIMIT', /nests deeper/],
  [`["${'x'.repeat(5_000_000)}"]`, 'LIMIT', /larger than 1048576 bytes/],
]

t.test('a malformed, oversized or deeply nested frame gets one error, and changes nothing', async (t) => {
  for (const [at, [frame, code, message, earlier = []]] of BAD_FRAMES.entries()) {
    const socket = new WebSocket(`ws://${cluster.endpoints[at % 3]}`)
    const heard = []
    socket.on('message', (data) => heard.push(...JSON.parse(data)))
    socket.on('open', () => socket.send(frame))
    await once(socket, 'close')
    t.same(
      heard.map(({ type }) => type),
      [...earlier, 'error'],
    )
    t.match(heard.at(-1), { type: 'error', error: { code, message } })
  }
  t.same(await states(), untouched)
})

t.test('a web page cannot connect', async (t) => {
  const socket = new WebSocket(`ws://${cluster.endpoints[0]}`, { origin: 'https://example.org' })
  t.match((await once(socket, 'error'))[0].message, '403')
})

t.test('a bad protocol gets one error, from the command line and the library, and changes nothing', async (t) => {
  const text = 'protocol: p\nplaces: { floor: 1 }\nactions:\n  go: { hold: flor }\n'
  const file = join(cluster.dir, 'bad.yaml')
  await writeFile(file, text)
  const cause = 'actions.go.hold: unknown place "flor"; did you mean "floor"?'
  const stderr = `petrel: INVALID: ${file}:4: ${cause}\n`
  t.same(await petrel('session', 'create', 's', file).result(), { status: 1, stdout: '', stderr })
  t.match(await petrel('session', 'create', 's', `${file}x`).result(), { status: 1, stderr: /no such file\n$/ })

  const client = await clientOf(t, cluster.endpoints)
  await t.rejects(client.createSession('s', text), { code: 'INVALID', message: `<protocol>:4: ${cause}` })
  await t.rejects(client.createSession('s', `a: ${'['.repeat(200_000)}`), { code: 'LIMIT' })
  t.same(await states(), untouched)
})

t.test('a mistake in node.yaml is refused with its line', async (t) => {
  const good = await readFile(cluster.nodes[0].configFile, 'utf8')
  const file = join(cluster.dir, 'node.yaml')
  for (const [text, message] of [
    [`electionTimout: 1s\n${good}`, /node.yaml:1: .*did you mean "electionTimeout"/],
    [`electionTimeout: 3\n${good}`, /node.yaml:1: .*at least 50ms/],
    [good.replace('name: n1', 'name: n9'), /not listed under members/],
    [good.replace('127.0.0.1', '0.0.0.0'), /needs tls and tokens, or else --insecure/],
  ]) {
    await writeFile(file, text)
    await t.rejects(loadConfig(file), message)
  }
})
