// Measures a cluster with many clients, and with more work than it can serve.
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect } from 'petrel'
import { WebSocket } from 'ws'
import { CLIENT_PROTOCOL_VERSION } from '#src/api/limits.js'
import { megabytesOf, rounded, times } from '../support/figures.js'
import { keepBusy, measureLoop } from '../support/loop.js'
import { lostAmong, spreadOver, withCluster, writersOn } from './setup.js'

const CLIENTS = 2000
const OVERLOAD = { times: 10, seconds: 15, batch: 256 }

const mostMemory = ({ nodes }) => `${rounded(Math.max(...nodes.map(({ pid }) => megabytesOf(pid, 'VmHWM'))))} MB`

export function clients() {
  return withCluster(async ({ servers, endpoints, clients, term }) => {
    const crowd = await spreadOver(clients, CLIENTS, () => connect({ endpoints }))
    const grants = await Promise.all(crowd.map((client, at) => client.lock(`own-${at}`).acquire()))
    const firstTerm = await term()
    const { perSecond } = await measureLoop(servers, await writersOn(clients), 30)
    const rows = [
      ['writes a second for 30 s, beside 2,000 clients that each hold a lock', rounded(perSecond)],
      ['most memory', mostMemory(servers)],
      ['elections; leases lost', `${(await term()) - firstTerm}; ${lostAmong(grants)}`],
    ]
    await Promise.all(crowd.map((client) => client.close()))
    return rows
  })
}

/** Calls `offer` at that rate, or as near to it as this process can. Returns the rate that it reached. */
async function offerAt(perSecond, offer) {
  const began = performance.now()
  let offered = 0
  for (let seconds = 0; seconds < OVERLOAD.seconds; seconds = (performance.now() - began) / 1000) {
    const until = performance.now() + 20
    while (offered < seconds * perSecond && performance.now() < until) offered += offer()
    await sleep(1)
  }
  return offered / OVERLOAD.seconds
}

/**
 * A client that sends its next batch again and again, whatever the node says. Each copy is logged, and only the first
 * takes effect.
 */
async function deafSender(endpoint, at) {
  const socket = new WebSocket(`ws://${endpoint}`)
  await once(socket, 'open')
  const hello = { type: 'hello', version: CLIENT_PROTOCOL_VERSION, client: `deaf-sender-number-${at}` }
  socket.send(JSON.stringify([hello, { type: 'open', ttl: 60_000, tag: 0 }]))
  const write = { type: 'request', targets: [{ session: `key-${at}`, action: 'write' }], mode: 'wait', fire: true }
  const operations = JSON.stringify(times(OVERLOAD.batch, () => write))
  let [lease, seq] = [undefined, 0]
  socket.on('message', (frame) => {
    for (const event of JSON.parse(frame)) {
      lease ??= event.lease
      if (event.type === 'replies') seq = Math.max(seq, event.seq + event.replies.length)
    }
  })
  while (lease === undefined) await once(socket, 'message')
  return {
    send: () => socket.send(`[{"type":"batch","lease":${lease},"seq":${seq},"ack":${seq},"operations":${operations}}]`),
    close: () => socket.terminate(),
  }
}

const FLOODS = {
  async 'by senders that repeat their batches and ignore back-pressure'({ servers }, rate) {
    const { endpoint } = await servers.leader()
    const senders = await Promise.all(times(16, (at) => deafSender(endpoint, at)))
    let turn = 0
    const offered = await offerAt(rate, () => {
      senders[turn++ % senders.length].send()
      return OVERLOAD.batch
    })
    for (const sender of senders) sender.close()
    return { offered, outcomes: '' }
  },

  async 'through the library'({ clients }, rate) {
    const actions = clients.map((client, at) => client.action(`key-${at}`, 'write'))
    const counts = { served: 0 }
    const count = (outcome) => void (counts[outcome] = (counts[outcome] ?? 0) + 1)
    const [served, failed] = [() => count('served'), ({ code }) => count(code)]
    // Collecting the stack of each refusal would take most of this process's time.
    Error.stackTraceLimit = 0
    let turn = 0
    const offered = await offerAt(rate, () => {
      for (let call = 0; call < 100; call++) actions[turn++ % actions.length].fire().then(served, failed)
      return 100
    })
    Error.stackTraceLimit = 10
    while (Object.values(counts).reduce((a, b) => a + b) < turn) await sleep(100)
    return {
      offered,
      outcomes: Object.entries(counts)
        .map(([name, total]) => `; ${rounded(total)} ${name}`)
        .join(''),
    }
  },
}

export function overload() {
  return withCluster(async (stage) => {
    const { servers, endpoints, clients, term } = stage
    const writers = await writersOn(clients)
    await measureLoop(servers, writers, 15)
    const { perSecond } = await measureLoop(servers, writers, 5)
    const rows = [['writes a second at full load', rounded(perSecond)]]
    for (const [name, flood] of Object.entries(FLOODS)) {
      const bystander = await connect({ endpoints, ttl: '2s' })
      const grant = await bystander.lock('kept').acquire()
      const firstTerm = await term()
      let slowestMs = 0
      const stop = keepBusy(
        [() => bystander.action('key-99', 'write').fire()],
        (_, ms) => (slowestMs = Math.max(slowestMs, ms)),
      )
      const { offered, outcomes } = await flood(stage, OVERLOAD.times * perSecond)
      await stop()
      rows.push(
        [`offered ${name}`, `${(offered / perSecond).toFixed(1)} times that${outcomes}`],
        ["most memory so far; a bystander's slowest write", `${mostMemory(servers)}; ${rounded(slowestMs)} ms`],
        ["elections; loss of the bystander's 2 s lease", `${(await term()) - firstTerm}; ${lostAmong([grant])}`],
      )
      await bystander.close()
    }
    return rows
  })
}
