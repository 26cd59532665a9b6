import { setUpCluster } from './messaging.js'

export const TTL_MS = 1000
export const add = ({ message, state }) => [...state, message.body]

/** With the group `g`, which consumes `t`. An instance notes each call of its handler, and by default appends the body. */
export async function groupStage(settings, clusterOptions) {
  const parts = await setUpCluster(clusterOptions)
  const { cluster, call, process, admin } = parts
  await call(admin.createGroup({ group: 'g', topics: ['t'], ...settings }))
  async function join(name, { handle = add, group = 'g', token, ...options } = {}) {
    const own = await process(undefined, { ttl: TTL_MS, token })
    const [calls, errors] = [[], []]
    const noting = (context) => (
      calls.push({ ...context, body: context.message.body, at: cluster.now }),
      handle(context, own)
    )
    const joining = own.client.joinGroup(group, {
      name,
      initial: [],
      handle: noting,
      onError: (error) => errors.push(error),
      ...options,
    })
    return { instance: await call(joining), calls, errors, ...own }
  }
  const view = (group = 'g') => call(admin.getGroup(group))
  return {
    ...parts,
    join,
    view,
    publish: (bodies, topic = 't') => call(Promise.all(bodies.map((body) => admin.publish(topic, body)))),
    drained: () => cluster.until(() => cluster.reference.messaging.groups.find('g').pending === 0),
    roles: async () => Object.fromEntries((await view()).instances.map(({ name, role }) => [name, role])),
  }
}
