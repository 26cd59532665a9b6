// The workloads of channels and groups.
import { randomBytes, randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect } from 'petrel'
import { eventually } from '#chaos/process/child.js'
import { LIMITS } from '#src/api/limits.js'
import { median, times } from '../support/figures.js'
import { keepBusy, measureCount, startMeter } from '../support/loop.js'

const RECEIVERS = 3
const IN_FLIGHT = 256
const BODY = randomBytes(256)
const TEXT = BODY.toString('hex', 0, BODY.length / 2)
const BATCH = 1000
/** A consumer is measured from this message on, so that connecting and joining do not count. */
const RUN_UP_MESSAGES = 100
const TTL_MS = 1000

const newName = () => `bench-${randomUUID()}`
const endpointsOf = ({ nodes }) => nodes.map(({ endpoint }) => endpoint)

/** A message counts once the slowest receiver has it. */
export async function channel(servers, { seconds }) {
  const received = times(RECEIVERS, () => 0)
  const { send, close } = await servers.system.openChannel(await servers.leader(), RECEIVERS, (at) => received[at]++)
  let sent = 0
  const stop = keepBusy(
    Array(IN_FLIGHT).fill(() => send(BODY)),
    () => sent++,
  )
  const sample = await measureCount(servers, () => Math.min(...received), seconds)
  await stop()
  await eventually(() => Math.min(...received) >= sent)
  await close()
  return { ...sample, value: sample.perSecond }
}

/** The last rate of each kind of consumer, from which its next backlog is sized to last for about a turn. */
const consumerRates = new Map()

/**
 * Measures how fast a backlog is worked off. A system's `openQueue` gives `publish(bodies)`, `consume(onBody)`,
 * `close()`, and `committed()`, which is called after the last handler and waits until every result is committed.
 */
export async function consumer(servers, { seconds, label, group = {} }) {
  const batches = Math.ceil(((consumerRates.get(label) ?? BATCH) * seconds) / BATCH)
  const queue = await servers.system.openQueue(await servers.leader(), newName(), group)
  for (let batch = 0; batch < batches; batch++)
    await queue.publish(times(BATCH, (at) => ({ index: batch * BATCH + at, text: TEXT })))
  let handled = 0
  let readMeter
  let inOrder = true
  await new Promise((resolve, reject) => {
    const onBody = ({ index }) => {
      inOrder &&= index === handled
      if (++handled === RUN_UP_MESSAGES) readMeter = startMeter(servers, () => handled)
      if (handled === batches * BATCH) resolve()
    }
    queue.consume(onBody).catch(reject)
  })
  await queue.committed()
  const sample = readMeter()
  await queue.close()
  if (!inOrder && !group.primaries) throw new Error('the consumer got its messages out of order')
  consumerRates.set(label, sample.perSecond)
  return { ...sample, value: sample.perSecond }
}

/** Sends one body of the largest size, while the sender's own client acquires and releases a lock. */
export async function largeBody(servers) {
  const [endpoints, session] = [endpointsOf(servers), newName()]
  const [one, two] = [await connect({ endpoints }), await connect({ endpoints })]
  await one.createSession(session, { protocol: 'large', channels: { slides: {} } })
  const sender = await one.enroll(session, { name: 'sender' })
  const receiver = await two.enroll(session, { name: 'receiver' })
  const body = randomBytes(LIMITS.bodyBytes)
  const began = performance.now()
  const arrived = Promise.all([sender.send('slides', body), receiver.receive('slides').next()])
  const cycles = []
  const stop = keepBusy([() => one.lock('beside').run(() => undefined)], (_, ms) => cycles.push(ms))
  const [, { value: message }] = await arrived
  const value = performance.now() - began
  await stop()
  if (!body.equals(message.body)) throw new Error('the body arrived changed')
  await Promise.all([one.close(), two.close()])
  return { value, medianLockMs: median(cycles), slowestLockMs: Math.max(...cycles) }
}

/** Measures the time from the kill of a group's primary until the secondary's handler has its first message. */
export async function takeover(servers) {
  const [endpoints, group] = [endpointsOf(servers), newName()]
  const client = await connect({ endpoints })
  await client.createGroup({ group, topics: [group] })
  const script = join(import.meta.dirname, 'primary.js')
  const primary = servers.reaper.spawn([process.execPath, script, endpoints.join(), group, `${TTL_MS}`], {})
  await primary.prints(/joined/)
  let onFirst
  const first = new Promise((resolve) => (onFirst = resolve))
  const secondary = await client.joinGroup(group, { handle: () => void onFirst(performance.now()) })
  const stop = keepBusy([() => client.publish(group, null).then(() => sleep(5))])
  // The kill comes at a random point between two renewals.
  await sleep(TTL_MS * (0.5 + Math.random()))
  const killedAt = performance.now()
  primary.process.kill('SIGKILL')
  const value = (await first) - killedAt
  await stop()
  await secondary.leave()
  await client.close()
  return { value }
}
