import { eventually } from '#chaos/process/child.js'

/** Undefined once the session has gone. */
export async function sessionOf(client, name) {
  return client.getSession(name).catch((error) => {
    if (error.code !== 'NOT_FOUND') throw error
  })
}

export function untilWaiting(client, name, count) {
  return eventually(async () => ((await sessionOf(client, name))?.waiters.length ?? 0) === count)
}
