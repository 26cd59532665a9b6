import { SimCluster } from '#chaos/sim/cluster.js'
import { only, watch } from './sim.js'

export const upTo = (count, first = 0) => Array.from({ length: count }, (_, at) => first + at)
export const bodiesOf = (messages) => messages.map(({ body }) => body)

/** Runs a receiver's loop. `messages` grows, and `loop` shows how it ended. */
export function collect(participant, channel, onMessage = () => undefined) {
  const messages = []
  const run = async () => {
    for await (const message of participant.receive(channel)) await onMessage(message, messages.push(message))
  }
  return { messages, loop: watch(run()) }
}

/** A simulated cluster. Each client has a process of its own, and may be kept to one node. */
export async function setUpCluster(options) {
  const cluster = new SimCluster(options)
  await cluster.elected()
  const call = (promise, limitMs) => cluster.await(promise, limitMs)
  async function process(node, connectOptions) {
    const host = cluster.newHost()
    const client = await cluster.connect(node ? only(node, connectOptions) : connectOptions, host)
    return { client, host, sleep: (ms) => new Promise((resolve) => host.clock.after(ms, resolve)) }
  }
  const stored = () => cluster.reference.messaging.broker.messages
  return { cluster, call, process, stored, admin: (await process()).client }
}

/** With the session `s`, whose channel `c` has these qualities. */
export async function setUpChannel(qualities, protocol = {}) {
  const parts = await setUpCluster()
  const { call, process, admin } = parts
  await call(admin.createSession('s', { protocol: 'p', ...protocol, channels: { c: qualities } }))
  async function enrol(name, { role, node, ...options } = {}) {
    const { client, ...rest } = await process(node, options)
    return Object.assign(await call(client.enroll('s', { name, role })), { client, ...rest })
  }
  return { ...parts, enrol, view: async () => (await call(admin.listChannels('s')))[0] }
}
