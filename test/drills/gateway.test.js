import { once } from 'node:events'
import { createServer, request as forward } from 'node:http'
import { connect as connectTcp } from 'node:net'
import { join } from 'node:path'
import t from 'tap'
import { parseAddress } from '#src/api/address.js'
import { launchBrowser, NEEDS_BROWSER, openPage } from '../support/browser.js'
import { clientOf, petrelFor, startCluster } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

const cluster = await startCluster(t, { size: 1, config: 'pathPrefix: /kept/petrel\n' })
const node = parseAddress(cluster.endpoints[0])

/** The gateway passes `/kept/petrel` on as it is, removes `/removed`, and refuses any other path. */
const pathFor = (url) => (url.startsWith('/kept/petrel') ? url : /^\/removed(\/.*)/.exec(url)?.[1])
const sockets = new Set()
const gateway = createServer((request, response) => {
  const { method, headers, url } = request
  if (!pathFor(url)) return response.writeHead(502).end()
  const reply = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers))
  request.pipe(forward({ ...node, method, headers, path: pathFor(url), agent: false }, reply))
})
gateway.on('connection', (socket) => sockets.add(socket))
gateway.on('upgrade', ({ url, headers }, socket) => {
  if (!pathFor(url)) return socket.destroy()
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`)
  const upstream = connectTcp(node)
  upstream.write(`GET ${pathFor(url)} HTTP/1.1\r\n${lines.join('')}\r\n`)
  for (const [from, to] of [
    [socket, upstream],
    [upstream, socket],
  ])
    from
      .on('error', () => to.destroy())
      .on('close', () => to.destroy())
      .pipe(to)
})
await once(gateway.listen(0, '127.0.0.1'), 'listening')
t.teardown(() => (gateway.close(), sockets.forEach((socket) => socket.destroy())))
const origin = `http://127.0.0.1:${gateway.address().port}`

for (const prefix of ['/kept/petrel', '/removed']) {
  const url = origin + prefix

  t.test(`the library, the API and the command line work under ${prefix}`, async (t) => {
    const client = await clientOf(t, url)
    await client.lock('report').acquire({ label: 'nightly' })
    t.match(await (await fetch(`${url}/v1/sessions/lock%2Freport`)).json(), { holders: [{ label: 'nightly' }] })
    const { servers } = await (await fetch(`${url}/openapi.json`)).json()
    t.equal(new URL(servers[0].url, `${url}/openapi.json`).href, `${url}/`)
    const petrel = petrelFor(t, [`${url}/`])
    t.match(await petrel('session', 'show', 'lock/report').result(), { status: 0, stdout: /nightly/ })
    t.match(await petrel('backup', join(await temporaryFolder(t), 'backup')).result(), { status: 0 })
  })

  t.test(`the dashboard works under ${prefix}`, NEEDS_BROWSER, async (t) => {
    await (await clientOf(t, url)).lock('drawn').acquire()
    const page = await openPage(t, await launchBrowser(t), prefix === '/removed' ? `${url}/` : url)
    await page.getByRole('link', { name: 'lock/drawn' }).first().click()
    await page.getByText('1 running').first().waitFor()
    t.ok(page.url().startsWith(`${url}/#`))
  })
}
