// The client service and the change feed serve any number of front ends and subscribers.
import t from 'tap'
import { SimCluster } from '#chaos/sim/cluster.js'
import { connectToCounter, only } from '../support/sim.js'

/** Subscribes to a node's feed, and returns the list of what it reports about one session. */
function subscribe(node, watched) {
  const heard = []
  node.replica.machine.store.feed.subscribe({
    watchesSession: (session) => session === watched,
    sessionChanged: (session, event) => event && heard.push(`${session} ${event.type}`),
    sessionRedefined() {},
    inboxChanged() {},
    runChanged() {},
    worklistChanged() {},
    machineReplaced: () => heard.push('replaced'),
  })
  return heard
}

t.test('each subscriber of the feed hears its own sessions in order, before and after a snapshot', async (t) => {
  const cluster = new SimCluster({ size: 3, checkpointEntries: 8 })
  const leader = await cluster.elected()
  const { client, add } = await connectToCounter(cluster, only(leader))
  const [node] = cluster.followers
  const [first, second, other] = ['lock/a', 'lock/a', 'lock/b'].map((session) => subscribe(node, session))
  const useLock = async () => {
    const grant = await cluster.await(client.lock('a').acquire())
    await cluster.await(grant.release())
    await cluster.converged()
  }
  await useLock()
  const heal = cluster.network.drop(({ to }) => to === node.id)
  await cluster.run(30_000)
  for (let count = 0; count < 100; count++) await cluster.await(add.fire())
  heal()
  await cluster.converged()
  await useLock()
  const oneUse = ['lock/a started', 'lock/a finished']
  t.same(first, [...oneUse, 'replaced', ...oneUse])
  t.same(second, first)
  t.same(other, ['replaced'])
})

t.test('a further front end shares the connection count, and hears of events and cluster changes', async (t) => {
  const cluster = new SimCluster({ size: 1 })
  const { service } = (await cluster.elected()).run
  const heard = []
  service.attach({
    clientCount: 2,
    hasClients: () => true,
    onEvent: (client, { type }) => client === 'other' && heard.push(type),
    onClusterChange: (change) => heard.push(change),
  })
  const client = await cluster.connect()
  t.equal(service.clientCount, 3)
  service.commands.submit({ type: 'renew', client: 'other', lease: 99, tag: 1, ack: 0 })
  await cluster.run(100)
  await cluster.await(client.admin.setLimits({ connections: 50 }))
  t.same(heard, ['ended', 'limits'])
})
