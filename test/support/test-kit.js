import { createTestCluster } from 'petrel/testing'

/** Starts a test cluster that closes with the test, and connects one client. */
export async function startKit(t, options) {
  const cluster = await createTestCluster(options)
  t.teardown(cluster.close)
  return { cluster, client: await cluster.connect() }
}

export const never = () => new Promise(() => undefined)

/** Returns an object whose `value` or `error` is set when the promise settles. */
export function watch(promise) {
  const outcome = {}
  promise.then(
    (value) => (outcome.value = value),
    (error) => (outcome.error = error),
  )
  return outcome
}
