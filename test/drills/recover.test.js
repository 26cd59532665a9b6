import { join } from 'node:path'
import t from 'tap'
import { freePorts } from '#chaos/process/cluster.js'
import { openDataFolder } from '#src/storage/data-folder.js'
import { jsonOf, untilHealthy } from '../support/operator.js'
import { clientOf, petrelFor, startCluster, untilReady } from '../support/real.js'
import { COUNTER } from '../support/sim.js'

async function withWrites(t, size) {
  const cluster = await startCluster(t, { size })
  const client = await clientOf(t, cluster.endpoints)
  await client.createSession('counter', COUNTER, { force: true })
  for (let count = 0; count < 20; count++) await client.action('counter', 'add').fire()
  await client.close()
  return cluster
}

t.test('one survivor founds a new cluster with all that it had, and a newcomer gets that too', async (t) => {
  const cluster = await withWrites(t, 3)
  const survivor = cluster.node(await cluster.settled())
  const dir = join(cluster.dir, 'new')
  const recover = () =>
    petrelFor(t)(
      'recover',
      '--from',
      survivor.folder,
      '--dir',
      dir,
      '--nodes',
      '2',
      '--fence-above',
      `${7e15}`,
      '--json',
    )
  t.match(await recover().result(), { status: 1, stderr: /is in use by another process/ })
  for (const { name } of cluster.nodes) await cluster.kill(name)
  const mistaken = petrelFor(t)('recover', '--from', cluster.dir, '--dir', dir)
  t.match(await mistaken.result(), { status: 1, stderr: /is a cluster's folder; name one node/ })
  await jsonOf(recover())
  const restarted = await petrelFor(t)('serve', '--config', survivor.configFile).result()
  t.match(
    restarted,
    { status: 0, stdout: /a new cluster has been recovered from this node/ },
    'the survivor stays down',
  )
  await jsonOf(petrelFor(t)('recover', '--from', survivor.folder, '--dir', join(cluster.dir, 'again'), '--json'))

  const endpoints = await untilReady(petrelFor(t)('up', '--dir', dir, '--port', `${await freePorts(3)}`))
  const petrel = petrelFor(t, endpoints)
  const { endpoint } = await jsonOf(petrel('member', 'add', '--dir', dir, '--json'))
  await untilHealthy(endpoints, 3)
  const client = await clientOf(t, [endpoint], { discover: false })
  t.equal((await client.getSession('counter')).marking.total, 20)
  t.equal((await client.lock('a').fire()).fence, 7e15 + 1)
})

t.test('an entry that stops every node is named, and the cluster is recovered from just before it', async (t) => {
  const cluster = await withWrites(t, 1)
  await cluster.kill('n1')
  const { folder, configFile } = cluster.node('n1')
  const { stored, disk } = await openDataFolder(join(folder, 'data'))
  const last = stored.entries.at(-1)
  const poison = { ...last, index: last.index + 1, data: '[{"type":"open","client":"c","ttl":1000,"tag":0},null]' }
  await disk.write({ hardState: stored.hardState, entries: [poison] })
  await disk.close()

  const petrel = petrelFor(t)
  const named = { status: 1, stderr: new RegExp(`^petrel: entry ${poison.index} cannot be applied`) }
  t.match(await petrel('serve', '--config', configFile).result(), named)
  const recover = ['recover', '--from', folder, '--dir', join(cluster.dir, 'new'), '--nodes', '1', '--json']
  t.match(await petrel(...recover).result(), named)
  await jsonOf(petrel(...recover, '--before', `${poison.index}`))
  const up = petrel('up', '--dir', join(cluster.dir, 'new'), '--port', `${await freePorts(1)}`)
  t.equal((await (await clientOf(t, await untilReady(up))).getSession('counter')).marking.total, 20)
})
