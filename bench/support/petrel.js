import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { connect } from 'petrel'
import { PETREL } from '#chaos/process/child.js'
import { ProcessCluster } from '#chaos/process/cluster.js'
import { statusOf } from '#src/cli/commands/status.js'
import { times } from './figures.js'

/** Each write moves a token, so it changes its session's record as a put changes its key's. */
const COUNTER = {
  protocol: 'counter',
  places: { left: 1_000_000_000, written: 0 },
  actions: { write: { take: 'left', give: 'written' } },
}

export async function counterOn(client, name) {
  await client.createSession(name, COUNTER, { force: true })
  const action = client.action(name, 'write')
  return () => action.fire()
}

function held(request) {
  let grant
  return { acquire: async () => (grant = await request.acquire()), release: () => grant.release() }
}

async function connectTo(nodes) {
  const client = await connect({ endpoints: nodes.map(({ endpoint }) => endpoint) })
  return {
    writer: (name) => counterOn(client, name),
    lock: (name) => held(client.lock(name)),
    compound: (lockName, semaphoreName, permits) =>
      held(client.all([client.lock(lockName), client.semaphore(semaphoreName, { permits })])),
    limiter(name, limit) {
      const rate = client.rate(name, { limit, per: '1s' })
      return () => rate.fire()
    },
    close: () => client.close(),
  }
}

async function openQueue({ endpoint }, group, settings) {
  const client = await connect({ endpoints: endpoint })
  await client.createGroup({ group, topics: [group], maxPending: 1e6, ...settings })
  let joined
  return {
    publish: (bodies) => Promise.all(bodies.map((body) => client.publish(group, body))),
    consume(onBody) {
      const handle = ({ message, state }) => (onBody(message.body), state + 1)
      joined = Promise.all(times(settings.primaries ?? 1, () => client.joinGroup(group, { initial: 0, handle })))
      return joined
    },
    async committed() {
      while ((await client.getGroup(group)).pending > 0);
    },
    async close() {
      await Promise.all((await joined).map((instance) => instance.leave()))
      await client.deleteGroup(group)
      await client.close()
    },
  }
}

/** The workflow's runs are removed after a second, so the cost includes the whole life of a run. */
export async function chainOn(starter, working, { tasks, concurrency, journal, onTask }) {
  const chain = Object.fromEntries(tasks.map((name, at) => [name, at === 0 ? {} : { after: tasks[at - 1] }]))
  await starter.deployWorkflow({ workflow: 'chain', retention: '1s', tasks: chain })
  const handlers = Object.fromEntries(tasks.map((name) => [name, onTask]))
  const worker = await working.work(handlers, { concurrency, journal })
  return {
    async run() {
      const { status } = await (await starter.startRun('chain')).result()
      if (status !== 'done') throw new Error(`a run ended as ${status}`)
    },
    stop: () => worker.stop(),
  }
}

async function openChain({ nodes, reaper }, { journal, ...chain }) {
  const endpoints = nodes.map(({ endpoint }) => endpoint)
  const clients = [await connect({ endpoints }), await connect({ endpoints })]
  const { run, stop } = await chainOn(...clients, { ...chain, journal: journal && join(reaper.folder, 'journal') })
  return { run, close: () => stop().then(() => Promise.all(clients.map((client) => client.close()))) }
}

export const petrel = {
  connect: connectTo,
  openQueue,
  openChain,
  /** Petrel's library moves to the leader and fails over by itself. */
  followsLeader: true,

  async layOut(folder, { nodeFlags = [] }) {
    const { nodes } = await ProcessCluster.found(folder, 3)
    const [node, main] = PETREL
    return nodes.map((one) => ({ ...one, command: [node, ...nodeFlags, main, 'serve', '--config', one.configFile] }))
  },

  async openChannel({ endpoint }, receivers, onReceived) {
    const clients = await Promise.all(times(receivers + 1, () => connect({ endpoints: endpoint })))
    const session = `talk-${randomUUID()}`
    await clients[0].createSession(session, { protocol: 'talk', channels: { talk: {} } })
    const [sender, ...others] = await Promise.all(
      clients.map((client, at) => client.enroll(session, { name: `p${at}` })),
    )
    others.forEach(async (receiver, at) => {
      for await (const message of receiver.receive('talk')) onReceived(at, message)
    })
    return { send: (body) => sender.send('talk', body), close: () => Promise.all(clients.map((one) => one.close())) }
  },

  async roleOf({ name, endpoint }) {
    const { leader, nodes } = await statusOf([endpoint])
    return leader !== null && nodes.find(({ id }) => id === name).role
  },
}
