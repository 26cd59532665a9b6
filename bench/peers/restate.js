import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { connect, createServer } from 'node:http2'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { createEndpointHandler, workflow } from '@restatedev/restate-sdk'
import { freePorts } from '../../dist/chaos/process/cluster.js'
import { HOST } from '../support/servers.js'
import { RESTATE } from './programs.js'

/** Restate's default of 24 partitions is meant for more cores, and makes it slower on two. */
const PARTITIONS = 2

// Restate's SDK calls this function, which came with Node 22.
Promise.withResolvers ??= () => {
  const resolvers = {}
  resolvers.promise = new Promise((resolve, reject) => Object.assign(resolvers, { resolve, reject }))
  return resolvers
}

const urlOf = (port) => `http://${HOST}:${port}`

async function post(session, path) {
  const stream = session.request({ ':method': 'POST', ':path': path }).end()
  const [[headers], body] = await Promise.all([once(stream, 'response'), text(stream)])
  if (headers[':status'] !== 200) throw new Error(`Restate answered ${headers[':status']}: ${body}`)
}

/** A run is a workflow, and a task is one of its durable steps. This process serves the workflow, over HTTP/2. */
async function openChain({ nodes: [{ ingressPort, adminPort }] }, { tasks, onTask }) {
  const chain = workflow({
    name: 'chain',
    handlers: {
      async run(context) {
        for (const name of tasks) await context.run(name, onTask)
      },
    },
    options: { workflowRetention: { seconds: 1 }, journalRetention: 0 },
  })
  const server = createServer(createEndpointHandler({ services: [chain], logger: () => undefined }))
  await once(server.listen(0, HOST), 'listening')
  const reply = await fetch(`${urlOf(adminPort)}/deployments`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ uri: urlOf(server.address().port), force: true }),
  })
  if (!reply.ok) throw new Error(`Restate refused the workflow: ${await reply.text()}`)
  const session = connect(urlOf(ingressPort))
  return {
    run: () => post(session, `/chain/${randomUUID()}/run`),
    close() {
      session.close()
      server.close()
    },
  }
}

export const restate = {
  openChain,

  async layOut(folder) {
    const port = await freePorts(3)
    const [ingressPort, adminPort] = [port + 1, port + 2]
    const listener = (at) => [`bind-address = "${HOST}:${at}"`, `advertised-address = "${urlOf(at)}"`]
    const config = [
      `base-dir = ${JSON.stringify(folder)}`,
      'disable-telemetry = true',
      'log-filter = "warn"',
      `default-num-partitions = ${PARTITIONS}`,
      'listen-mode = "tcp"',
      `bind-ip = "${HOST}"`,
      `advertised-host = "${HOST}"`,
      ...listener(port),
      '[ingress]',
      ...listener(ingressPort),
      '[admin]',
      ...listener(adminPort),
    ]
    const file = join(folder, 'restate.toml')
    writeFileSync(file, config.join('\n'))
    return [{ ingressPort, adminPort, command: [RESTATE, '--no-logo', '--config-file', file] }]
  },

  async roleOf({ ingressPort, adminPort }) {
    const checks = [`${urlOf(adminPort)}/health`, `${urlOf(ingressPort)}/restate/health`]
    const replies = await Promise.all(checks.map((url) => fetch(url, { signal: AbortSignal.timeout(3000) })))
    return replies.every(({ ok }) => ok) && 'leader'
  },
}
