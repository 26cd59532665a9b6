// The CPU time of one command in the state machine, as the work that it need not look at grows.
// node bench/machine-cost.js [TEXT] runs the scenes whose names contain TEXT.
import { Machine } from '#src/machine/machine.js'
import { prepareDefinition } from '#src/spec/definition.js'
import { times } from './support/figures.js'

const SIZES = [1000, 20_000]
const ROUNDS = 1000

const lock = (name) => ({ recipe: 'lock', name: String(name), action: 'lock' })
const rw = (action) => ({ recipe: 'rwLock', name: 'rw', action })
const slot = (permits) => ({ recipe: 'semaphore', name: 'slots', action: 'acquire', params: { permits } })
const own = (action, participant) => ({ session: 's', action, participant })

class Scene {
  machine = new Machine()
  now = 0
  commands = 0
  /** Grants that came after their reply, oldest first. */
  granted = []
  clients = new Map()

  apply(command) {
    this.commands++
    const events = this.machine.apply(this.now, [{ client: 'c', ...command }]).map(({ event }) => event)
    for (const { type, lease, request } of events) {
      if (type === 'granted') this.granted.push({ client: this.clients.get(lease), request })
    }
    return events.at(-1)
  }

  client() {
    const client = { lease: this.apply({ type: 'open', ttl: 86_400_000, tag: 0 }).lease, seq: 0 }
    this.clients.set(client.lease, client)
    return client
  }

  do(operation, client = this.client()) {
    const [reply] = this.apply({
      type: 'batch',
      lease: client.lease,
      seq: client.seq,
      ack: client.seq++,
      operations: [operation],
    }).replies
    if (reply.status === 'failed') throw new Error(reply.error.message)
    return { client, request: client.seq - 1 }
  }

  create(text) {
    this.do({ type: 'create', session: 's', definition: prepareDefinition({ text: `{ protocol: p, ${text} }` }) })
  }

  ask(targets, client) {
    return this.do({ type: 'request', targets, mode: 'wait' }, client)
  }

  end({ client, request }, as = 'finish') {
    this.do({ type: 'end', request, as }, client)
  }

  /** A wait that is given up. */
  visit(targets) {
    const { client, request } = this.ask(targets)
    this.do({ type: 'cancel', request }, client)
  }
}

/** A scene sets itself up, and returns one round of its steady work, or `once`, one command with work for all. */
const SCENES = {
  'waiters on one lock'(scene, size) {
    scene.granted.push(times(size, () => scene.ask([lock('l')]))[0])
    return () => (scene.ask([lock('l')]), scene.end(scene.granted.pop()))
  },
  'readers holding and waiting around a writer'(scene, size) {
    const holders = times(size + ROUNDS, () => scene.ask([rw('read')]))
    scene.ask([rw('write')])
    times(size, () => scene.ask([rw('read')]))
    return () => (scene.end(holders.pop()), scene.ask([rw('read')]))
  },
  'readers that passed a writer, and wait again'(scene, size) {
    scene.ask([rw('read')])
    scene.ask([rw('write')])
    const readers = times(size, () => scene.ask([rw('read')]))
    scene.now += 10_000
    for (const { client } of readers) scene.ask([rw('read')], client)
    return () => scene.visit([rw('read')])
  },
  'tenants short of their own lock'(scene, size) {
    times(size, (at) => (scene.ask([lock(at)]), scene.ask([lock(at), slot(5)])))
    return () => scene.end(scene.ask([lock('other'), slot(5)]))
  },
  'tenants short of the semaphore'(scene, size) {
    scene.granted.push(times(size, (at) => scene.ask([lock(at), slot(5)]))[0])
    return (round) => (scene.ask([lock(size + round), slot(5)]), scene.end(scene.granted.pop()))
  },
  'tenants held back by a migration'(scene, size) {
    scene.ask([rw('read')])
    scene.ask([rw('write')])
    times(size, (at) => scene.ask([lock(at), slot(5), rw('read')]))
    return (round) => (scene.visit([lock(round), slot(5), rw('read')]), scene.end(scene.ask([lock(round)])))
  },
  'a migration ends, and all tenants start'(scene, size) {
    const migration = scene.ask([rw('write')])
    times(size, (at) => scene.ask([lock(at), slot(size), rw('read')]))
    return { once: () => scene.end(migration) }
  },
  'a migration ends, and tenants go five at a time'(scene, size) {
    const migration = scene.ask([rw('write')])
    times(size, (at) => scene.ask([lock(at), slot(5), rw('read')]))
    return { once: () => (scene.end(migration), times(size, () => scene.end(scene.granted.pop()))) }
  },
  'a barrier fills and opens'(scene, size) {
    return {
      once: () =>
        times(size, () => scene.ask([{ recipe: 'barrier', name: 'b', action: 'wait', params: { parties: size } }])),
    }
  },
  'a lease ends with locks that each have a waiter'(scene, size) {
    const client = scene.client()
    times(size, (at) => (scene.ask([lock(at)], client), scene.ask([lock(at)])))
    return { once: () => scene.apply({ type: 'close', lease: client.lease }) }
  },
  'participants in a round-robin'(scene, size) {
    scene.create('places: { floor: 1 }, actions: { speak: { hold: floor, turns: round-robin } }')
    const speak = (client) => scene.ask([own('speak', { name: `p${client.lease}`, enroll: 0 })], client)
    const enrol = (client = scene.client()) =>
      scene.do({ type: 'enroll', session: 's', name: `p${client.lease}` }, client)
    scene.granted.push(times(size, () => speak(enrol().client))[0])
    return (_, grant = scene.granted.pop()) => (scene.end(grant), speak(grant.client))
  },
  'holders beside a waiter that cannot preempt enough'(scene, size) {
    scene.create(preempting(size + 1, size + 1))
    scene.ask([own('pinned')])
    times(size, () => scene.ask([own('batch')]))
    scene.ask([own('urgent')])
    return () => scene.visit([own('batch')])
  },
  'holders that are all preempted, and confirm'(scene, size) {
    scene.create(preempting(size, size))
    const holders = times(size, () => scene.ask([own('batch')]))
    return { once: () => (scene.ask([own('urgent')]), holders.forEach((holder) => scene.end(holder))) }
  },
  'parked grants'(scene, size) {
    scene.create(`places: { slots: ${size} }, actions: { use: { hold: slots, onAbort: park } }`)
    times(size, () => scene.end(scene.ask([own('use')]), 'abort'))
    return () => scene.visit([own('use')])
  },
}

function preempting(slots, needed) {
  const urgent = `{ hold: { slots: ${needed} }, preempts: batch }`
  return `places: { slots: ${slots} }, actions: { batch: { hold: slots }, pinned: { hold: slots }, urgent: ${urgent} }`
}

function microseconds(setUp, size) {
  const scene = new Scene()
  const work = setUp(scene, size)
  const [commands, before] = [scene.commands, process.cpuUsage()]
  if (work.once) work.once()
  else times(ROUNDS, work)
  const { user, system } = process.cpuUsage(before)
  return { unit: work.once ? 'item' : 'command', us: (user + system) / (work.once ? size : scene.commands - commands) }
}

for (const [name, setUp] of Object.entries(SCENES)) {
  if (!name.includes(process.argv[2] ?? '')) continue
  microseconds(setUp, SIZES[0])
  const results = SIZES.map((size) => microseconds(setUp, size))
  const figures = results.map(({ us }, at) => `${us.toFixed(0).padStart(5)} at ${SIZES[at]}`)
  console.log(`${name.padEnd(52)}${figures.join(' ')}  µs per ${results[0].unit}`)
}
