// Loads all four copies of the library, and checks that each accepts what any other has made.
import assert from 'node:assert/strict'
import { createRequire } from 'node:module'

const require = createRequire(import.meta.url)
const copies = [await import('petrel'), await import('petrel-client'), require('petrel'), require('petrel-client')]
assert.equal(new Set(copies.map(({ connect }) => connect)).size, 4)

for (const [at, maker] of copies.entries()) {
  const client = await maker.connect()
  const refusal = await client.getSession('none').catch((error) => error)
  await client.createSession(`copies-${at}`, { protocol: 'p', places: { a: 1 }, actions: { go: { hold: 'a' } } })
  const me = await client.enroll(`copies-${at}`, { name: 'me' })
  const object = { go: () => 'went' }
  for (const { coordinate, NonRetryableError, PetrelError, UnreadableMessageError } of copies) {
    assert.ok(refusal instanceof PetrelError)
    assert.ok(!(refusal instanceof UnreadableMessageError))
    assert.ok(!(refusal instanceof class extends PetrelError {}))
    assert.ok(!(Object.assign(new Error(), { name: 'PetrelError' }) instanceof PetrelError))
    assert.ok(new maker.UnreadableMessageError('', 1, '', '', () => {}) instanceof UnreadableMessageError)
    assert.ok(new maker.NonRetryableError() instanceof NonRetryableError)
    // A method that was wrapped twice would wait for itself.
    assert.equal(await coordinate(object, me, { timeout: '10s' }).go(), 'went')
  }
  await client.close()
}

// A socket that one copy opens under another copy's re-entrant lock must not let its events pass that lock.
const holder = await copies[0].connect()
const lock = holder.lock('copies', { reentrant: true })
await lock.run(async () => {
  const other = await copies[1].connect()
  const me = await other.enroll('copies-0', { name: 'other' })
  const tryToPass = () => lock.run(() => 'passed', { timeout: 50 }).catch(({ code }) => code)
  const outcome = new Promise((resolve) => me.on('started', () => resolve(tryToPass())))
  await me.action('go').run(() => undefined)
  assert.equal(await outcome, 'TIMEOUT')
  await other.close()
})
await holder.close()
console.log('one library')
