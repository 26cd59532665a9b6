import { hostname } from 'node:os'
import t from 'tap'
import { connect } from '#src/client/index.js'
import { apiOf } from '../support/http.js'
import { petrelFor, startCluster } from '../support/real.js'

t.test('the command line and HTTP show who holds and who waits, and a name stays text', async (t) => {
  const { endpoints } = await startCluster(t, { size: 1 })
  const api = apiOf(endpoints[0])
  const petrel = async (...args) => (await petrelFor(t, endpoints)(...args).result()).stdout
  const client = await connect({ endpoints })
  t.teardown(() => client.close())
  const held = await client.lock('a').acquire({ label: 'nightly' })
  const ask = async (options, lock) =>
    api('POST /v1/requests', { lease: (await api('POST /v1/leases', { ttl: '1m', ...options })).body.id, lock })
  const waiter = await ask({ name: 'red\u001b[31m' }, 'a')
  t.equal(waiter.body.waitedMs, null)
  t.equal((await ask({}, 'b')).body.waitedMs, 0)
  t.equal((await api('POST /v1/leases', { name: '' })).outcome, '400 INVALID')

  const own = `${hostname()}:${process.pid}`
  const { body: rows } = await api('GET /v1/limits/usage')
  t.same(
    rows.map(({ name, holder }) => [name, holder.client]),
    [
      ['lock/a', own],
      ['lock/b', '127.0.0.1'],
    ],
  )
  t.equal((await api('GET /v1/limits/usage?search=RED&limit=5')).body.length, 1)
  t.match(await petrel('top'), new RegExp(`\nlock/a +1/1 +1( +\\d\\w+){3} +${own} +nightly +${held.fence}\n`))
  for (const text of [await petrel('why'), await petrel('session', 'show', 'lock/a')]) {
    t.match(text, own)
    t.match(text, 'red\\u001b[31m')
  }
  const inside = ['--lock', 'c', '--name', 'job', '--', process.execPath, 'dist/src/cli/main.js', 'top', 'job']
  t.match(await petrel('exec', ...inside, '--endpoints', endpoints[0]), /\nlock\/c .* job /)

  await held.release()
  t.ok((await api(`GET /v1/requests/${waiter.body.id}`)).body.waitedMs > 0)
})
