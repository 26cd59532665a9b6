// Orders flow while the primary and then the secondary are killed. A cold DR instance steps in, and later yields.
import assert from 'node:assert/strict'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { Child, eventually, PETREL } from '#chaos/process/child.js'
import { onCluster, say } from '../stage.js'

const CONSUMER = [process.execPath, join(import.meta.dirname, 'consumer.js')]

await onCluster(async ({ cluster, newClient, later }) => {
  const client = await newClient()
  await client.createGroup(await readFile(new URL('../orders.yaml', import.meta.url), 'utf8'))
  async function start(command, name) {
    const child = new Child(command, {
      env: { ...process.env, PETREL_ENDPOINTS: cluster.endpoints.join(), PETREL_INSTANCE: name },
    })
    later(() => child.stop())
    await child.prints(/joined|watching/)
    return child
  }

  const published = { orders: 0, total: 0 }
  async function publish(count) {
    for (let order = 0; order < count; order++) {
      const amount = 10 + (published.orders++ % 7)
      published.total += amount
      await client.publish('orders.eu.created', { amount })
    }
  }

  /** Something happens in the midst of 100 orders. */
  async function scene(title, happening, site) {
    say(`\n${title}`)
    await publish(50)
    await happening()
    await publish(50)
    const { instances, slots } = await eventually(async () => {
      const group = await client.getGroup('orders-eu')
      return group.pending === 0 && group.instances.some((one) => one.role === 'primary' && one.site === site) && group
    })
    assert.deepEqual(slots[0].state, published)
    say(`  ${instances.map(({ name, role }) => `${name}: ${role}`).join(', ')}`)
    say(`  ${published.orders} orders, and the total is exact: ${slots[0].state.total}`)
  }

  const [first, second] = [await start(CONSUMER, 'main-1'), await start(CONSUMER, 'main-2')]
  await start([...PETREL, 'watchdog', '--group', 'orders-eu', '--', ...CONSUMER])
  await scene('A primary and a hot secondary run. The watchdog keeps DR cold.', () => undefined, 'main')
  await scene('The primary is killed.', () => first.stop('SIGKILL'), 'main')
  await scene('The secondary is killed too, so the watchdog starts DR.', () => second.stop('SIGKILL'), 'dr')
  await scene('The first instance returns, and DR yields to it.', () => start(CONSUMER, 'main-1'), 'main')
})
