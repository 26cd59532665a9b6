// A cluster under `petrel up`, with load on it.
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { eventually } from '#chaos/process/child.js'
import { freePorts } from '#chaos/process/cluster.js'
import { statusOf } from '#src/cli/commands/status.js'
import { clientOf, petrelFor, untilReady } from './real.js'
import { COUNTER } from './sim.js'
import { temporaryFolder } from './temporary.js'

/** Runs a command that must succeed, and gives its JSON. */
export async function jsonOf(child) {
  const { status, stdout, stderr } = await child.result()
  if (status !== 0) throw new Error(`exit ${status}: ${stderr}`)
  return JSON.parse(stdout)
}

/** `prepare` is called between the founding and the start. */
export async function startUp(t, { prepare, spare = 0 } = {}) {
  const dir = await temporaryFolder(t)
  const port = await freePorts(3 + spare)
  const nodes = [0, 1, 2].map((at) => `127.0.0.1:${port + at}`)
  await jsonOf(petrelFor(t)('init', '--json', '--insecure', '--dir', dir, ...nodes))
  await prepare?.(dir)
  const up = petrelFor(t)('up', '--dir', dir)
  const endpoints = await untilReady(up)
  return { dir, up, endpoints, petrel: petrelFor(t, endpoints) }
}

export const numberIn = async (...path) => Number(await readFile(join(...path), 'utf8').catch(() => NaN))

/** Waits until there are that many members, all of them voters that answer and have got as far as the leader had. */
export async function untilHealthy(endpoints, count, access) {
  let goal
  return eventually(async () => {
    const status = await statusOf(endpoints, access).catch(() => undefined)
    if (!status?.leader) return undefined
    goal ??= status.nodes.find(({ id }) => id === status.leader)?.applied
    const fit = status.nodes.filter(({ voter, applied }) => voter && applied !== null && applied >= goal)
    return fit.length === count && status.nodes.length === count && status
  })
}

/** Writers, and rivals for one lock, beside a grant that is held throughout. `finish` checks all that they saw. */
export async function startLoad(t, endpoints) {
  const clients = await Promise.all([0, 1, 2].map(() => clientOf(t, endpoints, { ttl: '30s', retryFor: '30s' })))
  await clients[0].createSession('counter', COUNTER, { force: true })
  const held = await clients[0].lock('throughout').acquire()
  const [problems, seen] = [[], { added: 0, holders: 0, fence: 0 }]
  let running = true
  const repeat = async (step) => {
    while (running && problems.length === 0)
      await step().then(
        () => sleep(5),
        (error) => problems.push(error.message),
      )
  }
  async function hold({ fence }) {
    if (++seen.holders > 1 || fence <= seen.fence) problems.push(`fence ${fence} was granted out of turn`)
    seen.fence = fence
    await sleep(1)
    seen.holders--
  }
  const add = (client) =>
    client
      .action('counter', 'add')
      .fire()
      .then(() => seen.added++)
  const loops = clients.flatMap((client) => [repeat(() => add(client)), repeat(() => client.lock('shared').run(hold))])
  t.teardown(() => (running = false))
  const progress = (goal = seen.added + 30) => eventually(() => seen.added >= goal || problems.length > 0)
  await progress()
  return {
    client: clients[0],
    progress,
    async finish() {
      await progress()
      running = false
      await Promise.all(loops)
      t.same(problems, [], 'no call failed, and no lock was granted twice')
      t.equal((await clients[0].getSession('counter')).marking.total, seen.added, `all ${seen.added} writes are there`)
      t.equal(await held.release(), true, 'the grant was held throughout')
      await Promise.all(clients.map((client) => client.close()))
    },
  }
}

/** Waits until the nodes are at one index, and gives their hashes there. */
export async function hashesOf(endpoints, access) {
  const { nodes } = await eventually(async () => {
    const status = await statusOf(endpoints, access)
    return new Set(status.nodes.map(({ applied }) => applied)).size === 1 && status
  })
  return new Set(nodes.map(({ stateHash }) => stateHash))
}
