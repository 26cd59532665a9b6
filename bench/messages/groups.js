import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { connect } from 'petrel'
import { median, times } from '../support/figures.js'
import { keepBusy, measureCount } from '../support/loop.js'

export const TTL_MS = 1000
export const BACKLOGS = [10_000, 100_000]
const CONSUMER = fileURLToPath(new URL('consumer.js', import.meta.url))
const TURNS = 5

const endpointsOf = ({ nodes }) => nodes.map(({ endpoint }) => endpoint)

async function fill(client, topic, body, count) {
  for (let sent = 0; sent < count; sent += 1000) await Promise.all(times(1000, () => client.publish(topic, body)))
}

/** Measures how fast a group works off a backlog. Its instances join only for the time of the measurement. */
async function workOff(servers, client, group, primaries, seconds) {
  let handled = 0
  const handle = ({ state }) => (handled++, state + 1)
  const instances = await Promise.all(times(primaries, () => client.joinGroup(group, { initial: 0, handle })))
  const figures = await measureCount(servers, () => handled, seconds)
  await Promise.all(instances.map((instance) => instance.leave()))
  if ((await client.getGroup(group)).pending === 0)
    throw new Error(`the backlog of ${group} ran out, so use fewer --seconds`)
  return figures
}

/** Measures the time from the kill of the primary until the secondary's handler has its first message. */
async function takeover(servers, client, group) {
  await client.createGroup({ group, topics: [group] })
  const primary = servers.reaper.spawn(
    [process.execPath, CONSUMER, endpointsOf(servers).join(), group, `${TTL_MS}`],
    {},
  )
  await primary.prints(/joined/)
  let onFirst
  const first = new Promise((resolve) => (onFirst = resolve))
  const secondary = await client.joinGroup(group, { handle: () => void onFirst(performance.now()) })
  const stop = keepBusy([() => client.publish(group, null).then(() => sleep(5))])
  // The kill comes at a random point between two renewals.
  await sleep(TTL_MS * (0.5 + Math.random()))
  const killedAt = performance.now()
  primary.process.kill('SIGKILL')
  const pauseMs = (await first) - killedAt
  await stop()
  await secondary.leave()
  return pauseMs
}

export async function measureGroups(servers, body, { seconds, strikes }, report) {
  const client = await connect({ endpoints: endpointsOf(servers) })
  for (let strike = 0; strike < strikes; strike++)
    report('takeover', await takeover(servers, client, `takeover${strike}`))
  for (const [figure, primaries] of [
    ['onePrimary', 1],
    ['manyPrimaries', 16],
  ]) {
    await client.createGroup({ group: figure, topics: [figure], primaries, maxPending: 1e6 })
    await fill(client, figure, body, (seconds + 1) * (primaries === 1 ? 3000 : 20_000))
    report(figure, (await workOff(servers, client, figure, primaries, seconds)).perSecond)
    await client.deleteGroup(figure, { force: true })
  }
  const groups = BACKLOGS.map((size) => `backlog${size}`)
  for (const [at, group] of groups.entries()) {
    await client.createGroup({ group, topics: [group], maxPending: 1e6 })
    await fill(client, group, body, BACKLOGS[at])
  }
  const ratios = []
  for (let turn = 0; turn < TURNS; turn++) {
    const costs = []
    for (const [at, group] of groups.entries()) {
      costs.push((await workOff(servers, client, group, 1, 1)).nodesCpu)
      await fill(client, group, body, BACKLOGS[at] - (await client.getGroup(group)).pending)
    }
    ratios.push(costs[1] / costs[0])
  }
  report('backlogCost', median(ratios))
  await client.close()
}
