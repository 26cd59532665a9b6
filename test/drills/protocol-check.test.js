import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { apiOf } from '../support/http.js'
import { clientOf, petrelFor, startCluster } from '../support/real.js'
import { COUNTER } from '../support/sim.js'
import { temporaryFolder } from '../support/temporary.js'

t.test('a node refuses a protocol with a finding, unless it is forced', async (t) => {
  const { endpoints } = await startCluster(t, { size: 1 })
  const client = await clientOf(t, endpoints)
  await t.rejects(client.createSession('s', COUNTER), { code: 'INVALID', message: /unbounded: "total".*force/ })
  t.same(await client.listSessions(), [])
  t.match((await client.createSession('s', COUNTER, { force: true })).warnings, [/^unbounded/])

  const file = join(await temporaryFolder(t), 'counter.json')
  await writeFile(file, JSON.stringify(COUNTER))
  const create = (...args) => petrelFor(t, endpoints)('session', 'create', ...args).result()
  t.match(await create('other', file), { status: 1, stderr: /--force/ })
  t.match(await create('s', file, '--force'), { status: 0, stdout: /^warning: unbounded/m })
  t.equal((await client.listSessions()).length, 1)

  const api = apiOf(endpoints[0])
  t.match((await api('POST /v1/sessions', { name: 's', protocol: COUNTER, force: true })).body.warnings, [/^unbounded/])
  const protocol = {
    protocol: 'p',
    params: { n: 1 },
    places: { a: 'n' },
    actions: { go: { hold: 'a' } },
    invariants: 'running.go <= 1',
  }
  t.strictSame((await api('POST /v1/sessions', { name: 'p', protocol })).body, { name: 'p' })
  const wider = { ...protocol, params: { n: 2 } }
  t.equal((await api('POST /v1/sessions/p/apply', { protocol: wider })).outcome, '409 INVALID')
  t.equal((await api('PATCH /v1/sessions/p', { params: { n: 2 } })).outcome, '400 INVALID')
  t.equal((await api('PATCH /v1/sessions/p', { params: { n: 2 }, force: true })).outcome, '200')
  const set = (...args) => petrelFor(t, endpoints)('session', 'set', 'p', ...args).result()
  t.match(await set('n=1'), { status: 0 })
  t.match(await set('n=2'), { status: 1, stderr: /after: go starts, go starts.*--force/ })
  t.match(await set('n=2', '--force'), { status: 0 })
})
