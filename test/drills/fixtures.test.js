import { execFileSync } from 'node:child_process'
import { readdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { freePorts } from '#chaos/process/cluster.js'
import { clusterVersionOf, CURRENT_FIXTURES } from '../support/fixture-names.js'
import { checkFixture } from '../support/fixture-state.js'
import { checkVersion2, checkVersion2Folder } from '../support/fixture-state-2.js'
import { jsonOf } from '../support/operator.js'
import { clientOf, petrelFor } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

const FIXTURES = readdirSync('test/fixtures')

t.test('the current formats have fixtures, which scripts/fixtures.js writes', async (t) => {
  for (const name of Object.values(CURRENT_FIXTURES)) t.ok(FIXTURES.includes(name), name)
})

for (const name of FIXTURES) {
  t.test(`${name} opens whole`, async (t) => {
    const [dir, port, file] = [await temporaryFolder(t), await freePorts(1), join('test/fixtures', name)]
    const petrel = petrelFor(t)
    let config = join(dir, 'n1/node.yaml')
    if (name.startsWith('backup')) {
      await jsonOf(petrel('restore', file, '--dir', dir, '--nodes', '1', '--port', `${port}`, '--json'))
    } else {
      execFileSync('tar', ['xzf', file, '-C', dir])
      const members = { n1: { endpoint: `127.0.0.1:${port}`, peer: `127.0.0.1:${port + 100}` } }
      writeFileSync(
        (config = join(dir, 'node.yaml')),
        JSON.stringify({ name: 'n1', members, history: { maxAge: '3650d' } }),
      )
    }
    await petrel('serve', '--config', config).prints(/"serving"/)
    const client = await clientOf(t, [`127.0.0.1:${port}`])
    if (clusterVersionOf(name) >= 2) {
      await checkVersion2(t, client)
      if (name.startsWith('disk')) await checkVersion2Folder(t, client)
    }
    await checkFixture(t, client)
  })
}
