// What the examples share: three real nodes that last as long as a story.
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { connect } from 'petrel'
import { ProcessCluster } from '#chaos/process/cluster.js'

export const say = console.log

/** `story` gets the cluster, a maker of clients, a folder, and `later` for what else must be cleared away. */
export async function onCluster(story, options) {
  say('Starting three nodes.')
  const interrupted = new Promise((resolve) => process.once('SIGINT', resolve).once('SIGTERM', resolve))
  const cluster = await ProcessCluster.start(options)
  const folder = await mkdtemp(join(tmpdir(), 'petrel-example-'))
  const chores = [() => rm(folder, { recursive: true, force: true }), () => cluster.destroy()]
  const later = (chore) => chores.push(chore)
  let cleared
  const clear = () => (cleared ??= chores.reduceRight((before, chore) => before.then(chore), Promise.resolve()))
  void interrupted.then(clear).then(() => process.exit(130))
  async function newClient() {
    const client = await connect({ endpoints: cluster.endpoints })
    later(() => client.close())
    return client
  }
  try {
    for (const { name, endpoint } of cluster.nodes)
      say(`  ${name} on ${endpoint}, pid ${cluster.children.get(name).process.pid}`)
    await story({ cluster, newClient, folder, later })
  } catch (error) {
    if (!cleared) throw error
  } finally {
    await clear()
  }
  say('\nThe nodes are stopped and their data is removed.')
}
