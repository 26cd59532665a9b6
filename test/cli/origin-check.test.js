import t from 'tap'
import { originError } from '#src/frontends/http/origin-check.js'

const NODE = { own: { endpoint: 'Node.example:7401' }, hosts: ['proxy.example'], origins: ['https://app.example'] }
const allows = (headers, more) =>
  !originError({ host: '127.0.0.1:7401', ...headers }, { ...NODE, ...more }, () => ['127.0.0.1:7402'])

t.test('programs, its own pages and listed ones get in', async (t) => {
  for (const host of [
    '127.0.0.1:7401',
    'LOCALHOST:7401',
    '[::1]:7401',
    'node.example',
    'proxy.example:80',
    undefined,
  ]) {
    t.ok(allows({ host }), host)
  }
  for (const origin of [
    'http://127.0.0.1:7401',
    'http://127.0.0.1:7402',
    'http://localhost:7402',
    'https://app.example',
  ])
    t.ok(allows({ origin }), origin)
  t.ok(allows({ 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'document' }), 'a link')
  t.ok(allows({ host: 'any.example' }, { tokensRequired: true }))
})

t.test('a page of another origin or host name does not', async (t) => {
  for (const headers of [
    { origin: 'https://other.example' },
    { origin: 'http://127.0.0.1:3000' },
    { origin: 'http://localhost:3000' },
    { origin: 'null' },
    { origin: 'https://app.example.other.example' },
    { host: 'other.example:7401' },
    { host: 'other.example:7401', origin: 'http://other.example:7401' },
    { host: 'localhost.other.example' },
    { 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'image' },
  ]) {
    t.notOk(allows(headers), JSON.stringify(headers))
  }
})
