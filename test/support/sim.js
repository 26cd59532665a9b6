import { addressesOf } from '#chaos/sim/node.js'

/** Each `add` leaves a token, so the marking counts how often calls took effect. */
export const COUNTER = { protocol: 'counter', places: { total: 0 }, actions: { add: { give: 'total' } } }

export const totalOn = (node) => node.replica.machine.views.describe('counter').marking.total
export const lockOn = (node, name) => node.replica.machine.views.list().find((s) => s.name === `lock/${name}`)

/** A client and its `add` action. */
export async function connectToCounter(cluster, options, host) {
  const client = await cluster.connect(options, host)
  await cluster.await(client.createSession('counter', COUNTER))
  return { client, add: client.action('counter', 'add') }
}

/** Options for a client that talks to this node alone. */
export const only = (node, options) => ({ endpoints: [node.endpoint], discover: false, ...options })

/** Lets a story look at a call while it is under way. */
export function watch(promise) {
  const call = { state: 'pending' }
  call.settled = promise.then(
    (value) => Object.assign(call, { state: 'resolved', value }),
    (error) => Object.assign(call, { state: 'rejected', error, code: error.code }),
  )
  return call
}

export function cutPower(cluster) {
  for (const node of cluster.nodes) node.crash()
}

export function restartAll(cluster) {
  for (const node of cluster.nodes) node.restart()
}

/** Has a member admitted, and returns a function that founds and starts its node. */
export async function admit(cluster, admin, name, replaces) {
  const view = await cluster.await(admin.members())
  const { admission } = await cluster.await(admin.addMember(view, newcomer(name, `key-${view.lastId}`), replaces))
  return () => cluster.join(view.lastId + 1, admission)
}

export const newcomer = (name, key = name) => ({ name, key, ...addressesOf(name) })

/** Waits until these members, and no others, are left and have their votes. */
export function votersBecome(cluster, ids) {
  return cluster.until(() => {
    const { members, voters, outgoing } = cluster.membership
    return members.length === ids.length && outgoing.length === 0 && ids.every((id) => voters.includes(id))
  })
}
