import { X509Certificate } from 'node:crypto'
import { once } from 'node:events'
import { readdir, readFile, rm, stat, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { connect as connectTls } from 'node:tls'
import { connect } from 'petrel'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { freePorts } from '#chaos/process/cluster.js'
import { jsonOf, untilHealthy } from '../support/operator.js'
import { clientOf, petrelFor, untilReady } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

const dir = await temporaryFolder(t)
const port = await freePorts(4)
await jsonOf(petrelFor(t)('init', '--json', '--dir', dir, ...[0, 1, 2].map((at) => `127.0.0.1:${port + at}`)))
const up = petrelFor(t)('up', '--dir', dir)
const endpoints = await untilReady(up)
const textOf = (...path) => readFile(join(dir, ...path), 'utf8')
const tls = { ca: await textOf('ca.crt') }
const token = await textOf('admin.token')
const access = { tls, token: token.trim() }
const petrel = (...args) =>
  petrelFor(t, endpoints)('--ca', join(dir, 'ca.crt'), '--token-file', join(dir, 'admin.token'), ...args)
const secrets = [access.token]

t.test('a client needs the authority and a token, and is told which it lacks', async (t) => {
  const attempt = (options) => connect({ endpoints, retryFor: '2s', ...options })
  await t.rejects(attempt({ token }), { code: 'UNAVAILABLE', message: /if it serves TLS, set PETREL_CA/ })
  await t.rejects(attempt({ token, tls: true }), { code: 'UNAVAILABLE', message: /not from a trusted authority/ })
  await t.rejects(attempt({ tls, retryFor: '1m' }), { code: 'FORBIDDEN', message: /needs a token/ })
  await t.rejects(attempt({ tls, token: `${access.token}0`, retryFor: '1m' }), {
    code: 'FORBIDDEN',
    message: /unknown/,
  })
  const misplaced = await petrelFor(t, endpoints)('status', '--token-file', access.token).result()
  t.same(misplaced.stderr, 'petrel: INVALID: --token-file: expected the name of a file, and not a token\n')

  const secret = (await petrel('token', 'create', 'shop', '--prefix', 'shop-').result()).stdout
  secrets.push(secret.trim())
  await writeFile(join(dir, '.shop'), `\ufeff${secret.trim()}\r\n`)
  const asShop = (...args) => petrel(args[0], '--token-file', join(dir, '.shop'), ...args.slice(1)).result()
  t.match(await asShop('exec', '--lock', 'shop-1', '--', 'true'), { status: 0 })
  t.match(await asShop('exec', '--lock', 'bank', '--', 'true'), { status: 1, stderr: /FORBIDDEN/ })
  t.match(await asShop('backup', join(dir, '.never')), { status: 1, stderr: /FORBIDDEN/ })
  t.match(await petrel('backup', join(dir, '.backup')).result(), { status: 0 })
  await jsonOf(petrel('token', 'revoke', 'shop', '--json'))
  await eventually(async () => /FORBIDDEN/.test((await asShop('status')).stderr))
})

t.test('the renewal thread gets in too', async (t) => {
  const client = await clientOf(t, endpoints, { ...access, ttl: '3s' })
  const grant = await client.lock('stall').acquire()
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 4500)
  t.equal(await grant.release(), true)
})

t.test('a new certificate is served without a restart, and a broken one is not', async (t) => {
  async function served() {
    const socket = connectTls({ host: '127.0.0.1', port, ...tls })
    await once(socket, 'secureConnect')
    const { fingerprint256 } = socket.getPeerCertificate()
    socket.destroy()
    return fingerprint256
  }
  const [first, pid] = [await served(), await textOf('n1/pid')]
  await writeFile(join(dir, 'n1/tls.crt'), await textOf('n2/tls.crt'))
  await eventually(async () => /keeping the old certificate/.test(await textOf('n1/node.log')))
  t.equal(await served(), first)
  t.equal(await petrelFor(t)('cert', 'n1=127.0.0.1', '--dir', dir, '--alias', 'petrel.example').exited, 0)
  const renewed = new X509Certificate(await textOf('n1/tls.crt'))
  t.ok(renewed.checkHost('petrel.example'))
  await eventually(async () => (await served()) === renewed.fingerprint256)
  t.equal(await textOf('n1/pid'), pid)
})

t.test('a newcomer gets a certificate and a token, with which its watchdog can replace it', async (t) => {
  await jsonOf(petrel('member', 'add', '--dir', dir, '--json'))
  await untilHealthy(endpoints, 4, access)
  await rm(join(dir, 'n4/data'), { recursive: true, maxRetries: 5 })
  await up.prints(/n4 has joined again/)
  await untilHealthy(endpoints, 4, access)
  await jsonOf(petrel('member', 'remove', 'n4', '--json'))
  const names = (await jsonOf(petrel('token', 'list', '--json'))).map(({ name }) => name)
  t.same(names, ['admin', 'node/n1', 'node/n2', 'node/n3'])
})

t.test('keys are private, and no secret is in a log, the data or a backup', async (t) => {
  await up.stop()
  const files = await readdir(dir, { recursive: true })
  const secretFiles = files.filter((name) => /(^|[./])(key|token)$/.test(name))
  t.ok(secretFiles.length >= 14, secretFiles.join())
  for (const name of secretFiles) t.equal((await stat(join(dir, name))).mode & 0o077, 0, name)
  for (const name of ['n1', 'n4']) secrets.push((await textOf(name, 'token')).trim())
  const others = files.filter((name) => !secretFiles.includes(name) && name !== '.shop')
  const texts = [up.stdout, up.stderr, ...(await Promise.all(others.map((name) => textOf(name).catch(() => ''))))]
  t.ok(
    texts.some((text) => text.includes('refused a frame')),
    'the refusals are among what was searched',
  )
  t.same(
    [...secrets, 'PRIVATE KEY'].filter((secret) => texts.some((text) => text.includes(secret))),
    [],
  )
})
