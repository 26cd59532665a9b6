// A client on another host, which does what the lines of its input say. remoteClient() is the other end.
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { connect } from 'petrel'

const SELF = fileURLToPath(import.meta.url)
const WRITE_EVERY_MS = 20

/** Every process of a machine reads the same monotonic clock. */
const nowMs = () => Number(process.hrtime.bigint()) / 1e6

/** Returns a function that makes one of the calls below, and resolves to its result or to `{ error: code }`. */
export function remoteClient(hosts, address, env) {
  const answers = []
  const child = hosts.spawn(address, [process.execPath, SELF], {
    env,
    stdio: 'pipe',
    onLine(line) {
      const { id, result } = JSON.parse(line)
      answers[id](result)
    },
  })
  const died = () => child.exited.then(() => Promise.reject(new Error(`the client has died: ${child.stderr}`)))
  return (call, ...args) => {
    child.process.stdin.write(`${JSON.stringify({ id: answers.length, call, args })}\n`)
    return Promise.race([new Promise((resolve) => answers.push(resolve)), died()])
  }
}

function callsOf(client) {
  const losses = new Map()
  const acknowledged = []
  let writing, stopped

  /** A hold with an owner stays in the state for good, so each is a write that can be looked for later. */
  async function write(prefix) {
    for (let count = 0; !stopped; count++) {
      const [name, beganAt] = [`${prefix}-${count}`, nowMs()]
      const grant = await client
        .lock(name)
        .acquire({ owner: 'writer' })
        .catch(() => undefined)
      if (grant) acknowledged.push({ name, fence: grant.fence, beganAt })
      await sleep(WRITE_EVERY_MS)
    }
  }

  return {
    now: nowMs,
    async acquire(name) {
      const { fence, signal } = await client.lock(name).acquire()
      losses.set(name, new Promise((resolve) => signal.addEventListener('abort', () => resolve({ at: nowMs() }))))
      return { fence, at: nowMs() }
    },
    loss: (name) => losses.get(name),
    startWriting: (prefix) => void (writing = write(prefix)),
    acknowledged: () => acknowledged,
    async stopWriting() {
      stopped = true
      await writing
      return acknowledged
    },
    async fencesOf(names) {
      const fenceOf = async (name) => (await client.getSession(`lock/${name}`)).holders[0]?.fence
      return Promise.all(names.map((name) => fenceOf(name).catch((error) => error.code)))
    },
    waiters: async (name) => (await client.getSession(`lock/${name}`)).waiters.length,
    status: () => client.status(),
  }
}

async function serve() {
  const calls = callsOf(await connect({ ttl: '8s', retryFor: '8s' }))
  createInterface({ input: process.stdin }).on('line', async (line) => {
    const { id, call, args } = JSON.parse(line)
    const result = await Promise.resolve(calls[call](...args)).catch((error) => ({ error: error.code ?? `${error}` }))
    console.log(JSON.stringify({ id, result }))
  })
}

if (process.argv[1] === SELF) await serve()
