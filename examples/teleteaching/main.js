// Serves the classroom's page. All else happens between the browsers and the cluster.
import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import { extname } from 'node:path'
import { onCluster, say } from '../stage.js'

const TYPES = { '.html': 'text/html', '.css': 'text/css', '.js': 'text/javascript' }
const PAGE = ['index.html', 'style.css', 'classroom.js', 'audio.js', 'capture.js', 'slides.js']

const files = new Map([['/petrel.js', await readFile(new URL(import.meta.resolve('petrel/browser')))]])
for (const name of PAGE) files.set(`/${name}`, await readFile(new URL(`page/${name}`, import.meta.url)))

const server = createServer(({ url }, response) => {
  const path = url === '/' ? '/index.html' : url
  if (!files.has(path)) response.writeHead(404).end()
  else response.writeHead(200, { 'content-type': `${TYPES[extname(path)]}; charset=utf-8` }).end(files.get(path))
})
await once(server.listen(0, '127.0.0.1').unref(), 'listening')
const origin = `http://127.0.0.1:${server.address().port}`

async function classroom({ cluster, newClient }) {
  const client = await newClient()
  await client.createSession('classroom', await readFile(new URL('classroom.yaml', import.meta.url), 'utf8'))
  files.set('/cluster.js', `export const endpoints = ${JSON.stringify(cluster.endpoints)}`)
  say(`\nOpen ${origin} in two windows, as the instructor and as a student. Wear headphones.`)
  say(`The dashboard shows the net: http://${cluster.endpoints[0]}/#cluster?name=classroom`)
  say('Kill any one node, and the class goes on. Ctrl-C ends it.')
  await new Promise(() => undefined)
}

await onCluster(classroom, { config: `origins: ['${origin}']\n` })
