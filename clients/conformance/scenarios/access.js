// Tokens, TLS and the environment variables of docs/security.md.
import assert from 'node:assert/strict'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { createAuthority } from '#src/setup/certificates.js'
import { fails, has, stillHolds, TTL_MS, yieldsInTime } from './checks.js'

const tokenOf = async (s, scope) => (await s.api('POST /v1/tokens', { name: s.name, scope })).secret

const secureEndpoint = async (s, authority = s.cluster.authority, host = '127.0.0.1') =>
  (await s.link()).secure(authority, [host])

async function fileWith(s, suffix, text) {
  const path = join(s.cluster.folder, `${s.name}.${suffix}`)
  await writeFile(path, text)
  return path
}

export const scenarios = {
  async 'a holder whose token is revoked lets go before its successor is granted'(s) {
    const client = await s.client({ token: await tokenOf(s, { kind: 'client' }), ttlMs: TTL_MS })
    const grant = await client.acquire({ lock: s.name })
    await s.api(`DELETE /v1/tokens/${s.name}`)
    await yieldsInTime(s, { lock: s.name }, grant)
    await fails(client.acquire({ lock: `${s.name}-other` }), 'FORBIDDEN')
  },

  async 'a missing, wrong or narrow token gets FORBIDDEN'(s) {
    const { endpoints } = await s.link()
    await fails(s.connect({ endpoints }), 'FORBIDDEN')
    await fails(s.connect({ endpoints, token: `${s.token}0` }), 'FORBIDDEN')
    const client = await s.client({ token: await tokenOf(s, { kind: 'client', prefixes: [s.name] }) })
    await fails(client.acquire({ lock: `not-${s.name}` }), 'FORBIDDEN')
    await stillHolds(s, `lock/${s.name}`, await client.acquire({ lock: s.name }))
  },

  async 'TLS needs the right authority and the right host'(s) {
    const options = { token: s.token, ca: s.cluster.authority.cert, discover: false }
    const client = await s.connect({ ...options, endpoints: [await secureEndpoint(s)] })
    await stillHolds(s, `lock/${s.name}`, await client.acquire({ lock: s.name }))
    const refuses = (endpoint) =>
      fails(s.connect({ ...options, endpoints: [endpoint], retryForMs: 1000 }), 'UNAVAILABLE')
    await refuses(await secureEndpoint(s, await createAuthority('another')))
    await refuses(await secureEndpoint(s, s.cluster.authority, 'another.invalid'))
    await refuses(s.cluster.nodes[0].endpoint)
  },

  async 'the environment gives the endpoints, the authority, a file with the token, and the name'(s) {
    const dead = await s.link()
    dead.cut()
    const driver = s.ownDriver({
      PETREL_ENDPOINTS: `${dead.endpoints[0]},${await secureEndpoint(s)}`,
      PETREL_CA: await fileWith(s, 'crt', s.cluster.authority.cert),
      PETREL_TOKEN_FILE: await fileWith(s, 'token', `${s.token}\n`),
      PETREL_CLIENT_NAME: 'from the environment',
    })
    const { fence } = await (await s.connect({ discover: false }, driver)).acquire({ lock: s.name })
    has((await s.session(`lock/${s.name}`)).holders[0], { fence, client: 'from the environment' })
  },

  async 'an option overrides the environment'(s) {
    const narrow = await tokenOf(s, { kind: 'client', prefixes: ['other'] })
    const driver = s.ownDriver({ PETREL_TOKEN: narrow, PETREL_CLIENT_NAME: 'from the environment' })
    const plain = await s.connect({}, driver)
    await plain.fire({ lock: `other-${s.name}` })
    await fails(plain.acquire({ lock: s.name }), 'FORBIDDEN')
    await (await s.connect({ token: s.token, name: 'given' }, driver)).acquire({ lock: s.name })
    assert.equal((await s.session(`lock/${s.name}`)).holders[0].client, 'given')
  },

  async "PETREL_TLS turns TLS on, with the system's authorities"(s) {
    const driver = s.ownDriver({ PETREL_TLS: '1', PETREL_TOKEN: s.token })
    await fails(s.connect({ retryForMs: 1000 }, driver), 'UNAVAILABLE')
    await fails(s.connect({ endpoints: [await secureEndpoint(s)], retryForMs: 1000 }, driver), 'UNAVAILABLE')
  },
}
