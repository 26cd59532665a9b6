import { SimCluster } from '#chaos/sim/cluster.js'

/** A simulated cluster with two clients, and the session `s` if there is a protocol. */
export async function twoClients(protocol, options) {
  const cluster = new SimCluster(options)
  await cluster.elected()
  const host = cluster.newHost()
  const [one, two] = [await cluster.connect({}, host), await cluster.connect()]
  const call = (promise) => cluster.await(promise)
  if (protocol) await call(two.createSession('s', protocol))
  return { cluster, host, one, two, call }
}
