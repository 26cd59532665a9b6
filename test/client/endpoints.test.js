import t from 'tap'
import { checkEndpoints, withTlsFor } from '#src/client/connection/endpoints.js'

t.test("an endpoint is an address, with a gateway's path or as a URL", async (t) => {
  t.same(checkEndpoints('a:1, [::1]:2/x/y/ https://gateway/petrel ws://[::1] http://b:3/'), [
    'a:1',
    '[::1]:2/x/y',
    'gateway:443/petrel',
    '[::1]:80',
    'b:3',
  ])
  for (const bad of ['a', 'a/x', 'ftp://a:1', 'a:1/x?y', 'a:1//x', 'a:1/../x', 'https://user:secret@a', 'https://'])
    t.throws(() => checkEndpoints(bad), { code: 'INVALID', message: /not of the form/ }, bad)
})

t.test('an https URL turns TLS on, and keeps a given authority', async (t) => {
  t.same(withTlsFor('HTTPS://gateway/petrel', { token: 'secret', tls: false }), { token: 'secret', tls: true })
  t.same(withTlsFor('wss://gateway', { tls: { ca: 'pem' } }), { tls: { ca: 'pem' } })
  t.same(withTlsFor('http://gateway, a:1', {}), {})
})
