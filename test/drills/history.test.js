import { readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import t from 'tap'
import { freePorts } from '#chaos/process/cluster.js'
import { send } from '../support/http.js'
import { jsonOf } from '../support/operator.js'
import { clientOf, petrelFor } from '../support/real.js'
import { temporaryFolder } from '../support/temporary.js'

t.test('after every node is killed, history tells who held a lock and who forced its release', async (t) => {
  const dir = await temporaryFolder(t)
  const port = await freePorts(3)
  const names = ['n1', 'n2', 'n3']
  const endpoints = names.map((_, at) => `127.0.0.1:${port + at}`)
  const nodes = names.map((name, at) => `${name}=${endpoints[at]}`)
  await jsonOf(petrelFor(t)('init', '--json', '--insecure', '--dir', dir, ...nodes))
  const configOf = (name) => join(dir, name, 'node.yaml')
  for (const name of names) {
    const config = (await readFile(configOf(name), 'utf8')).replace(/^tokens:.*\n/m, '')
    await writeFile(configOf(name), `${config}tokens: true\ncheckpointEntries: 16\nhistory: { maxAge: 90d }\n`)
  }
  const serveAll = async () => {
    const children = names.map((name) => petrelFor(t)('serve', '--config', configOf(name)))
    await Promise.all(children.map((child) => child.prints(/"serving"/)))
    return children
  }
  const children = await serveAll()
  const tokenFile = join(dir, 'admin.token')
  const { admin } = await clientOf(t, endpoints, { token: (await readFile(tokenFile, 'utf8')).trim() })
  const ann = await admin.createToken('ann', { kind: 'admin' })
  const shop = await admin.createToken('shop', { kind: 'client', prefixes: ['shop-'] })
  const operator = await clientOf(t, endpoints, { token: ann.secret, name: 'laptop' })
  const holder = await clientOf(t, endpoints, { token: shop.secret, name: 'web-3' })

  const grant = await holder.lock('shop-report').acquire({ label: 'nightly' })
  // These entries put the grant behind a checkpoint, while the forced release is most likely only in the log.
  for (let count = 0; count < 50; count++) await operator.lock('other').run(() => {})
  await operator.releaseGrant('lock/shop-report', { fence: grant.fence, as: 'rollback' })
  await grant.release().catch(() => {})
  await Promise.all(children.map((child) => child.stop('SIGKILL')))
  await serveAll()

  const petrel = (...args) => petrelFor(t, endpoints)('history', '--token-file', tokenFile, ...args)
  const { stdout } = await petrel('lock/shop-report', '--since', '2h').result()
  t.comment(stdout)
  t.match(stdout, /released \(forced\) +lock\/shop-report +web-3 +nightly +\d+ +shop +lock, held /)
  t.match(stdout, /force release +lock\/shop-report +laptop +- +\d+ +ann +as=rollback\n/)
  t.match(stdout, /granted +lock\/shop-report +web-3 +nightly/)
  const all = await jsonOf(petrel('--json', '--limit', '5000'))
  t.same([all.records.length, all.gaps, all.next], [105, [], null])
  t.notMatch(JSON.stringify(all), /petrel_|digest/)
  t.match(await petrel('--since', '2').result(), { status: 1, stderr: /since: expected an age with a unit/ })

  const asShop = { authorization: `Bearer ${shop.secret}` }
  for (const endpoint of endpoints) {
    const { body } = await send(endpoint, 'GET /v1/history?since=1h', undefined, asShop)
    t.same(body, {
      records: all.records.filter(({ sessions }) => sessions[0] === 'lock/shop-report'),
      gaps: [],
      next: null,
    })
  }
  const outcomeOf = async (query) => (await send(endpoints[0], `GET /v1/history?${query}`, undefined, asShop)).outcome
  t.same([await outcomeOf('session=lock/other'), await outcomeOf('since=soon')], ['403 FORBIDDEN', '400 INVALID'])
})
