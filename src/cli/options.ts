import { InvalidArgumentError } from 'commander'
import { type Client, connect, type ConnectOptions } from '../client/index.js'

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

export async function withClient<T>(options: ConnectOptions, work: (client: Client) => Promise<T>): Promise<T> {
  const client = await connect({ endpoints: options.endpoints, ttl: options.ttl, retryFor: options.retryFor })
  try {
    return await work(client)
  } finally {
    await client.close()
  }
}

/** Aborts on Ctrl-C, on SIGTERM, and when the terminal goes away. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController()
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => controller.abort(signal))
  return controller.signal
}
