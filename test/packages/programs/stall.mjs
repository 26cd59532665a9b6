// Takes a lock, blocks its event loop for well over the TTL, and prints whether it still held the lock afterwards.
import { connect } from 'petrel-client'

const TTL_MS = 3000

async function main(name, maxStall) {
  const client = await connect({ ttl: TTL_MS, maxStall })
  const grant = await client.lock(name).acquire()
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2 * TTL_MS)
  console.log((await grant.release()) ? 'kept' : 'lost')
  await client.close()
}

void main(...process.argv.slice(2))
