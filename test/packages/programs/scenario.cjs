// What a user's test does under Jest and Vitest. Every step needs a timer or a queued callback of the library.
const assert = require('node:assert/strict')

const TTL_MS = 2000

/** `skipAnHour` advances the fake timers, if there are any. */
module.exports = async function scenario({ connect, PetrelError }, name, skipAnHour = () => undefined) {
  const client = await connect({ ttl: TTL_MS })
  const grant = await client.lock(name).acquire()
  skipAnHour()
  const refusal = await client
    .lock(name)
    .acquire({ timeout: 1.5 * TTL_MS })
    .catch((error) => error)
  assert.ok(refusal instanceof PetrelError)
  assert.equal(refusal.code, 'TIMEOUT')
  assert.equal(await grant.release(), true)

  await client.createSession(name, { protocol: 'p', places: { a: 1 }, actions: { go: { hold: 'a' } } })
  const me = await client.enroll(name, { name: 'me' })
  await Promise.all([new Promise((resolve) => me.on('started', resolve)), me.action('go').run(() => undefined)])
  await client.close()
}
