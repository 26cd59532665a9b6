import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { clientOf, petrelFor, startCluster } from '../support/real.js'
import { COUNTER } from '../support/sim.js'
import { temporaryFolder } from '../support/temporary.js'

t.test('a node refuses a protocol with a finding, unless it is forced', async (t) => {
  const { endpoints } = await startCluster(t, { size: 1 })
  const client = await clientOf(t, endpoints)
  await t.rejects(client.createSession('s', COUNTER), { code: 'INVALID', message: /unbounded: "total".*force/ })
  t.same(await client.listSessions(), [])
  await client.createSession('s', COUNTER, { force: true })

  const file = join(await temporaryFolder(t), 'counter.json')
  await writeFile(file, JSON.stringify(COUNTER))
  const create = (...args) => petrelFor(t, endpoints)('session', 'create', ...args).result()
  t.match(await create('other', file), { status: 1, stderr: /--force/ })
  t.match(await create('s', file, '--force'), { status: 0 })
  t.equal((await client.listSessions()).length, 1)
})
