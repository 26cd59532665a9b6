// What several scenarios expect.
import assert from 'node:assert/strict'

/** The TTL of a lease that a scenario waits out. A shorter one could be lost to a busy machine alone. */
export const TTL_MS = 4000
/** A lease that lasts this long has been renewed. */
export const PAST_TTL_MS = TTL_MS + 500

export const UNUSED = { fences: [], waiters: 0 }
export const heldBy = (...grants) => ({ fences: grants.map(({ fence }) => fence), waiters: 0 })

/** Expects a call to fail with one of the codes, and returns that code. */
export async function fails(call, ...codes) {
  const error = await call.then(
    () => assert.fail(`the call succeeded, but should have failed with ${codes.join(' or ')}`),
    (thrown) => thrown,
  )
  assert.ok(codes.includes(error.code), `expected ${codes.join(' or ')}, but: ${error.message}`)
  return error.code
}

/** Expects the object to have these properties, among others. */
export function has(actual, expected) {
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, actual[key]])), expected)
}

/** Expects both the client and the cluster to say that the grant is the session's only one. */
export async function stillHolds(s, session, grant) {
  assert.deepEqual((await s.usage(session)).fences, [grant.fence], 'the cluster has ended the grant')
  assert.equal(await grant.held(), true, 'the client has given the grant up')
}

/** Waits until the cluster gives the target to the runner, and expects that the client has let go by then. */
export async function yieldsInTime(s, target, held) {
  const successor = await (await s.rival()).acquire(target)
  assert.equal(await held.held(), false, 'the client still holds what the cluster has given to another')
  assert.ok(successor.fence > held.fence)
  return successor
}
