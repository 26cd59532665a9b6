// Starts one system's servers and puts load on them, as its parent asks. Each system has a process of its own, so that
// no client's code slows another's. Any error ends the process, and the servers with it.
import { on } from 'node:events'
import { Servers } from '../support/servers.js'
import { channel, consumer, largeBody, takeover } from './messages.js'
import { pause } from './pause.js'
import { SYSTEMS } from './systems.js'
import { CALL_WORKLOADS, coldStart, tasks } from './workloads.js'

const WORKLOADS = { ...CALL_WORKLOADS, coldStart, tasks, channel, consumer, largeBody, takeover, pause }

const requests = on(process, 'message')
const [name, json] = process.argv.slice(2)
const options = JSON.parse(json)
const system = await SYSTEMS[name].load()

/** A tuning is one way to use a system's client. This map has the fastest that the warm-up found for each entry. */
const bestTunings = new Map()
const tuningsOf = (entry) => system.tunings?.(entry) ?? [{}]

function run(servers, entry, tuning, seconds) {
  const { workload, stretch = 1 } = entry
  return WORKLOADS[workload](servers, { ...options, ...entry, ...tuning, seconds: seconds * stretch })
}

const METHODS = {
  start: () => undefined,

  /** Tries each tuning at least twice, because the first try may be cold. Only rates have several tunings. */
  async warmUp(servers, { entry, warmSeconds }) {
    const tunings = tuningsOf(entry)
    const until = performance.now() + 1000 * warmSeconds
    let best = -Infinity
    for (let at = 0; performance.now() < until || (tunings.length > 1 && at < 2 * tunings.length); at++) {
      const tuning = tunings[at % tunings.length]
      const { value } = await run(servers, entry, tuning, 1)
      if (value > best) bestTunings.set(JSON.stringify(entry), tuning)
      best = Math.max(best, value)
    }
  },

  async measure(servers, { entry }) {
    const tuning = bestTunings.get(JSON.stringify(entry)) ?? tuningsOf(entry)[0]
    return { ...(await run(servers, entry, tuning, options.seconds)), tuning }
  },

  async stop(servers) {
    if (options.nodeFlags.length === 0) return
    const leader = await servers.leader()
    console.error(`profiles are named by process: the client is ${process.pid}, the last leader ${leader.pid}`)
    // The nodes are stopped in good order, because a node writes its profile as it exits.
    await Promise.all(servers.nodes.map(({ child }) => child.stop()))
  },
}

await Servers.run(system, options, async (servers) => {
  for await (const [request] of requests) {
    const result = await METHODS[request.method](servers, request)
    process.send({ result, pids: [process.pid, ...servers.nodes.map(({ pid }) => pid)] })
    if (request.method === 'stop') return
  }
})
// The exit is forced, because a peer's client may still be dialling a node that has gone.
process.exit()
