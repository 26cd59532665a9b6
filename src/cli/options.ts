import { InvalidArgumentError } from 'commander'
import { type Client, connect, type ConnectOptions, PetrelError, type SessionView } from '../client/index.js'

export interface ClientFlags {
  endpoints?: string
  json?: boolean
}

export function wholeNumber(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text)
    throw new InvalidArgumentError(`Expected a whole number from ${min} to ${max}.`)
  }
}

export function text(value: string): string {
  // With NAME unset, `--lock $NAME -- job` would run the job under a lock named "--".
  if (value.startsWith('--')) throw new InvalidArgumentError('Its value is missing.')
  return value
}

export function once<T>(parse: (value: string) => T): (value: string, earlier: T | undefined) => T {
  return (value, earlier) => {
    if (earlier !== undefined) throw new InvalidArgumentError('It may be given only once.')
    return parse(value)
  }
}

export function repeated<T>(parse: (value: string) => T): (value: string, earlier: T[] | undefined) => T[] {
  return (value, earlier = []) => [...earlier, parse(value)]
}

export async function withClient<T>(options: ConnectOptions, work: (client: Client) => Promise<T>): Promise<T> {
  const { endpoints, ttl, retryFor } = options
  // No command blocks its event loop while it holds anything, so none needs the renewal thread.
  const client = await connect({ endpoints, ttl, retryFor, maxStall: 0 })
  try {
    return await work(client)
  } finally {
    await client.close()
  }
}

export async function findSession(client: Client, name: string): Promise<SessionView | undefined> {
  try {
    return await client.getSession(name)
  } catch (error) {
    if (error instanceof PetrelError && error.code === 'NOT_FOUND') return undefined
    throw error
  }
}

/** Aborts on Ctrl-C, on SIGTERM, and when the terminal goes away. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController()
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => controller.abort(signal))
  return controller.signal
}
