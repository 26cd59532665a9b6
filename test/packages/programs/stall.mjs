// Takes a lock, blocks its event loop for well over the TTL, and prints whether it still held the lock afterwards.
import { connect } from 'petrel-client'

async function main(name, maxStall, seconds = '3') {
  const ttlMs = 1000 * Number(seconds)
  const client = await connect({ ttl: ttlMs, maxStall })
  const grant = await client.lock(name).acquire()
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ttlMs + 3000)
  console.log((await grant.release()) ? 'kept' : 'lost')
  await client.close()
}

void main(...process.argv.slice(2))
