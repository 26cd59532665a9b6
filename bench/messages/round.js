// Runs one round of one system, in a process of its own. It prints each sample as a line of JSON.
import { randomBytes } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { times } from '../support/figures.js'
import { keepBusy, measureCount } from '../support/loop.js'
import { Servers } from '../support/servers.js'
import { measureGroups } from './groups.js'
import { measureLargeBody } from './large.js'

const RECEIVERS = 3
const IN_FLIGHT = 256
const BODY = randomBytes(256)
const WARM_SECONDS = { petrel: 20, nats: 5 }

const plan = JSON.parse(process.argv[2])
const { name, seconds, warm = WARM_SECONDS[name], figures } = plan
const { [name]: system } = await import(name === 'petrel' ? '../support/petrel.js' : '../peers/nats.js')
const client = name === 'petrel' ? 'Petrel' : 'NATS JetStream'
const report = (figure, value) => console.log(JSON.stringify({ figure, client, value }))

/** A message counts once the slowest receiver has it. */
async function measureChannel(servers) {
  const received = times(RECEIVERS, () => 0)
  const { send, close } = await system.openChannel(await servers.leader(), RECEIVERS, (at) => received[at]++)
  const stop = keepBusy(times(IN_FLIGHT, () => () => send(BODY)))
  await sleep(1000 * warm)
  report('channel', (await measureCount(servers, () => Math.min(...received), seconds)).perSecond)
  await stop()
  await close()
}

await Servers.run(system, plan, async (servers) => {
  if (figures.includes('channel')) await measureChannel(servers)
  if (figures.includes('largeBody') && name === 'petrel') await measureLargeBody(servers, report)
  if (figures.includes('groups') && name === 'petrel') await measureGroups(servers, BODY, plan, report)
  // With node flags, the nodes are stopped in good order, because a node writes its profile as it exits.
  if (plan.nodeFlags.length > 0) await Promise.all(servers.nodes.map(({ child }) => child.stop()))
})
process.exit()
