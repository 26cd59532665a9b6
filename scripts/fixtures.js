// Adds a data folder and a backup in the current formats to test/fixtures. Those that are there are never rewritten.
import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync } from 'node:fs'
import { connect } from 'petrel'
import { PETREL } from '#chaos/process/child.js'
import { ProcessCluster } from '#chaos/process/cluster.js'
import { CURRENT_FIXTURES } from '../test/support/fixture-names.js'
import { fillFixture } from '../test/support/fixture-state.js'
import { fillVersion2 } from '../test/support/fixture-state-2.js'

const backup = `test/fixtures/${CURRENT_FIXTURES.backup}`
const disk = `test/fixtures/${CURRENT_FIXTURES.disk}`
const petrel = (...args) => execFileSync(PETREL[0], [PETREL[1], ...args])

// A client's default name has the host's name in it.
process.env.PETREL_CLIENT_NAME = 'fixture'
mkdirSync('test/fixtures', { recursive: true })
const cluster = await ProcessCluster.start({ size: 1 })
try {
  const client = await connect({ endpoints: cluster.endpoints, ttl: '24h' })
  // A backup writes a checkpoint and a restart moves LevelDB's log to a table, so every kind of file holds a part.
  await fillFixture(client, async () => {
    await fillVersion2(client)
    petrel('backup', `${cluster.dir}/early.bak`, '--endpoints', cluster.endpoints[0])
    await cluster.kill('n1')
    await cluster.serve('n1')
  })
  await cluster.kill('n1')
  const anonymous = ['--owner=0', '--group=0', '--numeric-owner', '--exclude=LOG*']
  if (!existsSync(disk)) execFileSync('tar', ['czf', disk, ...anonymous, '-C', cluster.node('n1').folder, 'data'])
  await cluster.serve('n1')
  if (!existsSync(backup)) petrel('backup', backup, '--endpoints', cluster.endpoints[0])
  await client.close()
} finally {
  await cluster.destroy()
}
