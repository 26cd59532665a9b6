// Errors and warnings of the client name their real cause.
import { once } from 'node:events'
import { readFile, writeFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import { join } from 'node:path'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { freePorts } from '#chaos/process/cluster.js'
import { rememberAnswer } from '#src/base/resolver.js'
import { dialWebSocket } from '#src/client/connection/websocket.js'
import { jsonOf } from '../support/operator.js'
import { clientOf, petrelFor, spawnFor, startCluster, untilReady } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

const folder = await temporaryFolder(t)

t.test('on a node without TLS', async (t) => {
  const { endpoints } = await startCluster(t, { size: 1 })

  await t.test('a host name that is not under hosts is named', async (t) => {
    rememberAnswer('alias.localhost', [{ address: '127.0.0.1', family: 4 }])
    const alias = endpoints[0].replace('127.0.0.1', 'alias.localhost')
    const reason = await new Promise((closed) => dialWebSocket(alias, { closed, opened: () => closed('it opened') }))
    t.equal(
      reason,
      'it answered 403 Forbidden: this node does not go by the name "alias.localhost"; see hosts in node.yaml',
    )
  })

  await t.test('session show and session release list all that a grant holds', async (t) => {
    const [client, petrel] = [await clientOf(t, endpoints, { ttl: '60s' }), petrelFor(t, endpoints)]
    const actions = { migrate: { hold: 'schema', onAbort: 'park' } }
    await client.createSession('prod', { protocol: 'prod', places: { schema: 1 }, actions })
    const grant = await client.all([client.lock('backup'), client.action('prod', 'migrate')]).acquire()
    t.match((await petrel('session', 'show', 'lock/backup').result()).stdout, 'prod:migrate (onAbort: park)')
    const release = petrel('session', 'release', 'lock/backup', '--fence', `${grant.fence}`, '--as', 'finish')
    t.match(
      (await release.result()).stdout,
      /lock +will finish\n +prod +migrate +will be parked\n.*release prod --fence/,
    )
    await eventually(() => grant.signal.aborted)
    await grant.abort()
    await client.lock('backup').fire()
    t.match((await client.getSession('prod')).holders, [{ parked: true }])
  })
})

t.test('a backup that breaks off does not blame TLS', async (t) => {
  for (const fail of [
    (response) => response.destroy(),
    (response) => response.write('a beginning', () => response.destroy()),
  ]) {
    const server = createServer(({ url }, response) => (url === '/v1/backup' ? fail(response) : response.end()))
    await once(server.listen(0, '127.0.0.1'), 'listening')
    t.teardown(() => server.close())
    const backup = petrelFor(t, [`127.0.0.1:${server.address().port}`])('backup', join(folder, 'broken.bak'))
    t.match(await backup.result(), { status: 1, stderr: /the connection broke before the backup was complete/ })
  }
})

t.test('with tls: true, both threads trust the system, and a renewal thread that cannot connect warns', async (t) => {
  const dir = join(folder, 'secure')
  await jsonOf(petrelFor(t)('init', '--json', '--dir', dir, `127.0.0.1:${await freePorts(1)}`))
  const up = petrelFor(t)('up', '--dir', dir, '--no-watchdog')
  const endpoints = await untilReady(up)
  const [ca, token] = await Promise.all(['ca.crt', 'admin.token'].map((file) => readFile(join(dir, file), 'utf8')))
  const rival = await clientOf(t, endpoints, { tls: { ca }, token })
  const TTL_MS = 4000

  async function stall(name, variable) {
    const gate = join(folder, name)
    const plan = { name, gate, options: { endpoints, token, tls: true, ttl: TTL_MS } }
    const env = { ...process.env, [variable]: join(dir, 'ca.crt'), STALLER: JSON.stringify(plan) }
    const child = spawnFor(t, [process.execPath, 'test/support/staller.js'], { env })
    await child.prints(/holds/)
    return { child, wake: () => writeFile(gate, '') }
  }

  const holders = [await stall('system', 'SSL_CERT_FILE'), await stall('extra', 'NODE_EXTRA_CA_CERTS')]
  const doomed = await stall('doomed', 'SSL_CERT_FILE')
  await t.rejects(rival.lock('extra').acquire({ timeout: 1.5 * TTL_MS }), { code: 'TIMEOUT' })
  for (const { child, wake } of holders) {
    await wake()
    t.match(await child.result(), { status: 0, stdout: /lost nothing/, stderr: /^$/ })
  }

  await rival.close()
  await up.stop()
  await new Promise((resolve) => setTimeout(resolve, TTL_MS))
  await doomed.wake()
  await eventually(() => doomed.child.stderr.includes('PetrelWarning'))
  t.match(doomed.child.stderr, /the renewal thread failed.*no node can be reached.*nothing is listening/)
})
