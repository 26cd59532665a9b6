// Host names, under the system's own resolver. The file runs itself again in namespaces that have only loopback.
import { once } from 'node:events'
import { readFile, writeFile } from 'node:fs/promises'
import { connect as connectTcp } from 'node:net'
import { join } from 'node:path'
import { connect } from 'petrel'
import t from 'tap'
import { Child, eventually, PETREL } from '#chaos/process/child.js'
import { resolveHost } from '#src/base/resolver.js'
import { loadConfig } from '#src/node/config.js'
import { probe } from '#src/watchdog/probe.js'
import { startSlowNameServers } from '../support/name-server.js'
import { whyNoNamespaces } from '../support/namespaces.js'
import { succeed } from '../support/programs.js'
import { clientOf, spawnFor } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

const INSIDE = '--inside-namespaces'
/** The host also has fd00::99, to which no name leads. It does not have fd00::77. */
const OWN_IPV6 = ['fd00::11', 'fd00::12', 'fd00::14', 'fd00::99']
const ZONE = {
  'both.test': ['127.0.0.11', 'fd00::11'],
  'six.test': ['fd00::12'],
  'four.test': ['127.0.0.13', 'fd00::77'],
  'lone.test': ['127.0.0.14', 'fd00::14', 'fd00::77'],
}
const HOSTS = '::1 localhost\n127.0.0.1 localhost\nfd00::99 localhost\n'

async function accepts(host, port) {
  const socket = connectTcp({ host, port })
  return once(socket, 'connect').then(
    () => Boolean(socket.destroy()),
    () => false,
  )
}

async function serve(t, dir, name) {
  const node = spawnFor(t, [...PETREL, 'serve', '--config', join(dir, name, 'node.yaml')])
  await node.prints(/"serving"/)
  return node
}

async function clusterOnSlowNames(t) {
  const dir = join(await temporaryFolder(t), 'cluster')
  const endpoints = ['both.test:7401', 'six.test:7402', 'four.test:7403']
  await succeed([...PETREL, 'init', '--dir', dir, ...endpoints])
  const nodes = await Promise.all(['n1', 'n2', 'n3'].map((name) => serve(t, dir, name)))
  const files = { PETREL_CA: join(dir, 'ca.crt'), PETREL_TOKEN_FILE: join(dir, 'admin.token') }
  const access = {
    tls: { ca: await readFile(files.PETREL_CA) },
    token: await readFile(files.PETREL_TOKEN_FILE, 'utf8'),
  }
  const client = await clientOf(t, endpoints, { ...access, retryFor: '30s' })
  await eventually(() => nodes.every(({ stdout }) => stdout.match(/peer connected/g)?.length >= 2))
  const grant = await client.lock('kept').acquire()

  await eventually(() => accepts('fd00::11', 7401))
  for (const port of [7401, 7501]) {
    const reached = await Promise.all(['127.0.0.11', 'fd00::11', 'fd00::99'].map((host) => accepts(host, port)))
    t.same(reached, [true, true, false], `port ${port} is open at each address of the name, and no other of IPv6`)
  }

  const env = { ...process.env, ...files, PETREL_ENDPOINTS: endpoints[1] }
  const [status, backup, exec] = await Promise.all(
    [
      ['status', '--json'],
      ['backup', join(dir, 'backup')],
      ['exec', '--lock', 'door', '--', 'echo', 'granted'],
    ].map((args) => succeed([...PETREL, ...args], { env })),
  )
  t.ok(JSON.parse(status).nodes.every(({ reachable }) => reachable))
  t.match([backup, exec], [/is verified/, /granted/])

  const { leader } = await client.status()
  await nodes[Number(leader.slice(1)) - 1].stop('SIGKILL')
  t.equal(await grant.release(), true, 'the client has found another node')
}

async function nodeThatListensOn(t, host, addresses) {
  const dir = join(await temporaryFolder(t), 'cluster')
  const port = host === 'localhost' ? 7411 : 7412
  await succeed([...PETREL, 'init', '--dir', dir, '--insecure', `${host}:${port}`])
  const file = join(dir, 'n1', 'node.yaml')
  await writeFile(file, (await readFile(file, 'utf8')).replaceAll('0.0.0.0', host))
  await serve(t, dir, 'n1')
  for (const [address, open] of Object.entries(addresses)) {
    t.same([await accepts(address, port), await accepts(address, port + 100)], [open, open], address)
  }
  t.equal(await probe(await loadConfig(file), '/healthz'), 'yes')
  return `${host}:${port}`
}

if (!process.argv.includes(INSIDE)) {
  const skip = await whyNoNamespaces()
  t.test('host names', { skip }, async (t) => {
    const inside = new Child(['unshare', '--net', '--mount', process.execPath, import.meta.filename, INSIDE])
    const { status, stdout, stderr } = await inside.result()
    t.equal(status, 0, 'every test within the namespaces passes', { diagnostic: status !== 0, stdout, stderr })
  })
} else {
  await succeed(['ip', 'link', 'set', 'lo', 'up'])
  for (const address of OWN_IPV6) await succeed(['ip', 'address', 'add', address, 'dev', 'lo', 'nodad'])
  await startSlowNameServers(t, ZONE, HOSTS)

  t.test('a node on localhost listens on both loopback addresses, and on nothing else', async (t) => {
    await nodeThatListensOn(t, 'localhost', { '::1': true, '127.0.0.1': true, 'fd00::99': false })
  })

  t.test('a thousand dials to slow names leave the threads for the disk free', async (t) => {
    let resolved = 0
    const lookups = Array.from({ length: 1000 }, (_, at) => resolveHost(at % 2 ? 'six.test' : 'four.test'))
    for (const lookup of lookups) void lookup.then(() => resolved++)
    await writeFile(join(await temporaryFolder(t), 'file'), 'synced', { flush: true })
    t.equal(resolved, 0, 'the write did not wait for a lookup')
    t.same((await Promise.all(lookups)).at(-1), [{ address: 'fd00::12', family: 6 }])
  })

  t.test('a node listens on each address of its name that the host has, and a standby reaches it', async (t) => {
    const endpoint = await nodeThatListensOn(t, 'lone.test', {
      '127.0.0.14': true,
      'fd00::14': true,
      'fd00::99': false,
    })
    const client = await connect({ endpoints: endpoint, ttl: '4s' })
    t.teardown(() => client.close())
    const grant = await client.lock('kept').acquire()
    // Longer than the TTL, which in turn is shorter than a lookup.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5000)
    t.equal(await grant.release(), true)
  })

  t.test('nodes, clients and commands connect although every lookup takes 5 s', clusterOnSlowNames)
}
