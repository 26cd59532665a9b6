import { randomBytes } from 'node:crypto'
import { connect } from 'petrel'
import { LIMITS } from '#src/api/limits.js'
import { median } from '../support/figures.js'
import { keepBusy } from '../support/loop.js'

/** Sends one body of the largest size, while the sender's own client acquires and releases a lock. */
export async function measureLargeBody({ nodes }, report) {
  const endpoints = nodes.map(({ endpoint }) => endpoint)
  const [one, two] = [await connect({ endpoints }), await connect({ endpoints })]
  await one.createSession('large', { protocol: 'large', channels: { slides: {} } })
  const [sender, receiver] = [
    await one.enroll('large', { name: 'sender' }),
    await two.enroll('large', { name: 'receiver' }),
  ]
  const body = randomBytes(LIMITS.bodyBytes)
  const began = performance.now()
  const arrived = Promise.all([sender.send('slides', body), receiver.receive('slides').next()])
  const cycles = []
  const stop = keepBusy([() => one.lock('beside').run(() => undefined)], (_, ms) => cycles.push(ms))
  await arrived
  report('largeBody', performance.now() - began)
  await stop()
  report('lockBeside', median(cycles))
  report('slowestLockBeside', Math.max(...cycles))
  await Promise.all([one.close(), two.close()])
}
