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

async function connectTo(...nodes) {
  const client = await connect({ endpoints: nodes.map(({ endpoint }) => endpoint) })
  return {
    writer: (name) => counterOn(client, name),
    lock(name) {
      const lock = client.lock(name)
      let grant
      return { acquire: async () => (grant = await lock.acquire()), release: () => grant.release() }
    },
    close: () => client.close(),
  }
}

export const petrel = {
  warmSeconds: 40,
  clients: { Petrel: connectTo },
  /** Petrel's library moves to the leader and fails over by itself. */
  followsLeader: true,

  async layOut(folder, { nodeFlags = [] }) {
    const { nodes } = await ProcessCluster.found(folder, 3)
    const [node, main] = PETREL
    return nodes.map((one) => ({ ...one, command: [node, ...nodeFlags, main, 'serve', '--config', one.configFile] }))
  },

  async openChannel({ endpoint }, receivers, onReceived) {
    const clients = await Promise.all(times(receivers + 1, () => connect({ endpoints: endpoint })))
    await clients[0].createSession('talk', { protocol: 'talk', channels: { talk: {} } })
    const [sender, ...others] = await Promise.all(
      clients.map((client, at) => client.enroll('talk', { name: `p${at}` })),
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
