// Host name lookups for every dial and listener of a process. A lookup can take many seconds, as when the first name
// server is down, so it is kept apart from the dial that needs it: it outlives that dial, and its answer is remembered.
import dns, { type LookupAddress } from 'node:dns'
import { isIP, type LookupFunction } from 'node:net'
import { promisify } from 'node:util'
import { getOrAdd } from './collections.js'

/** A cached answer that is this recent is used without a new lookup. */
const FRESH_MS = 1000
/** An older answer is used if the new lookup takes longer than this. The next dial then gets the new answer. */
const REFRESH_WAIT_MS = 100
/** How long to wait when there is no cached answer. This allows for several search domains on a dead name server. */
const LOOKUP_TIMEOUT_MS = 30_000

interface HostRecord {
  answer?: { addresses: LookupAddress[]; at: number }
  lookup?: { result: Promise<LookupAddress[]>; beganAt: number }
}

const names = new Map<string, HostRecord>()
const answerListeners = new Set<(host: string, addresses: LookupAddress[]) => void>()

/**
 * Returns every address of the host, in the system's order of preference.
 *
 * A lookup occupies a thread of the pool that also writes to the disk, and cannot be cancelled. So at most one lookup
 * runs for each name, however many dials wait for it. libuv runs lookups on at most half of its threads.
 */
export async function resolveHost(host: string): Promise<LookupAddress[]> {
  const family = isIP(host)
  if (family !== 0) return [{ address: host, family }]
  const name = recordOf(host)
  const { answer } = name
  if (answer && performance.now() - answer.at < FRESH_MS) return answer.addresses
  const { result, beganAt } = (name.lookup ??= { result: lookUp(host, name), beganAt: performance.now() })
  const waitMs = answer ? beganAt + REFRESH_WAIT_MS - performance.now() : LOOKUP_TIMEOUT_MS
  let timer: NodeJS.Timeout | undefined
  const late = new Promise<undefined>((resolve) => (timer = setTimeout(() => resolve(undefined), Math.max(0, waitMs))))
  const addresses = (await Promise.race([result, late]).finally(() => clearTimeout(timer))) ?? answer?.addresses
  if (addresses) return addresses
  throw Object.assign(new Error(`the lookup of ${host} took over ${LOOKUP_TIMEOUT_MS / 1000} s`), { code: 'EAI_AGAIN' })
}

/** Looks up a host that has no answer yet, so that a later dial need not wait. */
export function prefetchHost(host: string): void {
  if (!recordOf(host).answer) resolveHost(host).catch(() => undefined)
}

/** Adapts `resolveHost` to the `lookup` option of a socket. */
export const lookup: LookupFunction = (host, { all }, callback) => {
  resolveHost(host).then(
    (addresses) =>
      all ? callback(null, addresses) : callback(null, addresses[0]?.address ?? '', addresses[0]?.family),
    (error: NodeJS.ErrnoException) => callback(error, ''),
  )
}

/** Calls the listener with every cached answer, and then with each new one. */
export function shareAnswers(listener: (host: string, addresses: LookupAddress[]) => void): void {
  answerListeners.add(listener)
  for (const [host, { answer }] of names) if (answer) listener(host, answer.addresses)
}

/** Caches an answer, which may come from this thread's lookup or from another thread. */
export function rememberAnswer(host: string, addresses: LookupAddress[]): void {
  recordOf(host).answer = { addresses, at: performance.now() }
  for (const listener of answerListeners) listener(host, addresses)
}

function recordOf(host: string): HostRecord {
  return getOrAdd(names, host.toLowerCase(), () => ({}))
}

async function lookUp(host: string, name: HostRecord): Promise<LookupAddress[]> {
  try {
    const addresses = await promisify(dns.lookup)(host, { all: true })
    rememberAnswer(host, addresses)
    return addresses
  } catch (error) {
    // The last answer stays in use when name servers cannot be reached, but not when they say that the name is gone.
    if ((error as NodeJS.ErrnoException).code === 'ENOTFOUND') name.answer = undefined
    if (!name.answer) throw error
    return name.answer.addresses
  } finally {
    name.lookup = undefined
  }
}
