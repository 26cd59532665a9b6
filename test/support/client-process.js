// A client in a process of its own, for tests that stop it, kill it or wait for it to exit.
import { once } from 'node:events'
import { connect } from 'petrel'

const [story, endpoints, name] = process.argv.slice(2)
const client = await connect({ endpoints, ttl: '2s', retryFor: '2s' })
const outcomeOf = (call) =>
  call.then(
    () => 'resolved',
    (error) => error.code,
  )
const ROOM = { protocol: 'room', roles: { guest: {} }, places: { seat: 1 }, actions: { sit: { hold: 'seat' } } }

/** Repeats a step whose lease may lapse on a loaded machine before it has done anything. */
async function persist(step) {
  for (;;) {
    const outcome = await outcomeOf(step())
    if (outcome === 'resolved') return
    if (!['LEASE_LOST', 'UNAVAILABLE', 'OUTCOME_UNKNOWN'].includes(outcome)) throw new Error(outcome)
  }
}

/** Has one of everything going on. Only the calls that it makes itself have a handler for their failure. */
async function withEverything(then) {
  await persist(() => client.createSession(name, ROOM))
  let me, grant
  await persist(async () => {
    me = await client.enroll(name, { name: `guest-${performance.now()}`, role: 'guest' })
    grant = await me.action('sit').acquire()
    await client.lock(name).acquire()
  })
  me.on('enabled', () => undefined)
  client.watchSession(name, () => undefined)
  const waits = [
    me.action('sit').acquire(),
    client.lock(name).acquire({ timeout: '1h', signal: new AbortController().signal }),
    client.all([client.lock(name), client.rwLock(name).write]).run(() => undefined),
    client.barrier(name, { parties: 2 }).wait(),
  ].map(outcomeOf)
  const lead = () => client.election(name).lead(({ signal }) => signal.aborted || once(signal, 'abort'))
  const campaigns = [lead(), lead()].map(outcomeOf)
  const told = once(process, 'SIGUSR2')
  console.log('ready')
  await told
  await then(grant, waits)
  await client.close()
  console.log(JSON.stringify({ waits: await Promise.all(waits), campaigns: await Promise.all(campaigns) }))
}

const STORIES = {
  lock: async () => console.log(await outcomeOf(client.lock(name).acquire())),
  barrier: async () => console.log(await outcomeOf(client.barrier(name, { parties: 2 }).wait())),
  'close at once': () => withEverything(() => undefined),
  'close once all has failed': () =>
    withEverything(async (grant, waits) => {
      await Promise.all(waits)
      await grant.release()
      await outcomeOf(client.listSessions())
    }),
}

await STORIES[story]()
await client.close()
