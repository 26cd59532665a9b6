// The real cluster that all scenarios share, and the runner's own view of it, which never passes through a driver.
import { readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { parseDocument } from 'yaml'
import { eventually, PETREL } from '#chaos/process/child.js'
import { freePorts } from '#chaos/process/cluster.js'
import { localNodeAddresses } from '#src/setup/addresses.js'
import { bootstrapCluster } from '#src/setup/bootstrap.js'
import { configFileOf, FILES } from '#src/setup/layout.js'
import { readAuthority } from '#src/setup/node-files.js'

const SIZE = 3
const CALL_LIMIT_MS = 30_000

/**
 * Three nodes that need tokens. They serve without TLS, because a proxy that holds back replies would otherwise hold
 * back the handshake too, and the call would never be sent. A link can put TLS in front of them.
 */
export class Cluster {
  #reaper
  #children = new Map()

  constructor(reaper, nodes, adminToken, authority) {
    this.#reaper = reaper
    this.nodes = nodes
    this.adminToken = adminToken
    this.authority = authority
    this.folder = reaper.folder
  }

  static async start(reaper) {
    const dir = reaper.folder
    const nodes = localNodeAddresses(SIZE, await freePorts(SIZE))
    await bootstrapCluster({ dir, nodeAddresses: nodes, secure: true })
    for (const { name } of nodes) {
      const config = parseDocument(await readFile(configFileOf(dir, name), 'utf8'))
      config.delete('tls')
      await writeFile(configFileOf(dir, name), config.toString())
    }
    const adminToken = (await readFile(join(dir, FILES.adminToken), 'utf8')).trim()
    const cluster = new Cluster(reaper, nodes, adminToken, await readAuthority(dir))
    await cluster.heal()
    return cluster
  }

  /** Calls a running node as an admin, as in `call('POST /v1/leases', { ttl })`. A refusal is thrown, with its code. */
  async call(route, body, headers) {
    const [method, path] = route.split(' ')
    const { endpoint } = this.nodes.find(({ name }) => this.#children.get(name)?.isFrozen === false)
    const response = await fetch(`http://${endpoint}${path}`, {
      method,
      headers: { authorization: `Bearer ${this.adminToken}`, ...headers },
      body: body === undefined ? undefined : JSON.stringify(body),
      signal: AbortSignal.timeout(CALL_LIMIT_MS),
    })
    const answer = await response.json()
    if (response.ok) return answer
    throw Object.assign(new Error(`the runner's ${route}: ${answer.error.message}`), { code: answer.error.code })
  }

  /** Waits until a running node leads, and returns that node. */
  leader() {
    return eventually(async () => {
      const { leader } = await this.call('GET /v1/status')
      return this.nodes.find(({ name }) => name === leader && this.#children.get(name)?.isFrozen === false)
    })
  }

  async kill({ name }) {
    const { child } = this.#children.get(name)
    this.#children.delete(name)
    await child.stop('SIGKILL')
  }

  freeze({ name }) {
    const running = this.#children.get(name)
    running.isFrozen = true
    running.child.process.kill('SIGSTOP')
  }

  /** Starts or wakes every node, and waits until all are ready. */
  async heal() {
    await Promise.all(
      this.nodes.map(async ({ name, endpoint }) => {
        const child =
          this.#children.get(name)?.child ??
          this.#reaper.spawn([...PETREL, 'serve', '--config', configFileOf(this.folder, name)], {})
        child.process.kill('SIGCONT')
        await child.prints(/"serving"/)
        await eventually(async () => (await fetch(`http://${endpoint}/readyz`)).ok)
        this.#children.set(name, { child, isFrozen: false })
      }),
    )
  }
}
