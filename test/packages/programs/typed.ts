// The drill compiles this program under each module resolution, as an ES module and as CommonJS.
import { connect, type Grant, PetrelError } from 'petrel-client'
import type { Client } from 'petrel-client/browser'

export async function main(): Promise<unknown[]> {
  const client: Client = await connect({ ttl: '5s' })
  await client.createSession('s', { protocol: 'p', places: { a: 1 }, actions: { go: { hold: 'a' } } })
  await using grant: Grant = await client.lock('a').acquire({ timeout: 100 })
  const fence: number = await client.action('s', 'go').run(({ fence }) => fence)
  // @ts-expect-error A barrier cannot be held.
  client.barrier('a', { parties: 2 }).acquire()
  // @ts-expect-error The types that come from Zod's schemas are exact too.
  const name: number = (await client.getSession('s')).name
  return [grant, fence, name, PetrelError]
}
