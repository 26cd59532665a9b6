import t from 'tap'
import { Child, eventually, PETREL } from '#chaos/process/child.js'
import { upTo } from '../support/messaging.js'
import { clientOf, isRunning, startCluster } from '../support/real.js'

const CONSUMER = [process.execPath, 'test/support/consumer.js']

const { endpoints } = await startCluster(t)
const client = await clientOf(t, endpoints)

/** A group of its own, which consumes the topic of its name. */
async function orders(t, group, settings) {
  await client.createGroup({ group, topics: [group], attempts: 5, ...settings })
  const view = () => client.getGroup(group)
  let [count, total] = [0, 0]
  function spawn(command, env, signal) {
    const child = new Child(command, { env: { ...process.env, PETREL_ENDPOINTS: endpoints.join(), ...env } })
    t.teardown(() => child.stop(signal))
    const lines = () =>
      child.stdout
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line))
    return Object.assign(child, {
      lines,
      began: (role) =>
        lines()
          .filter((line) => line.role === role)
          .map(({ began }) => began),
    })
  }
  return {
    view,
    async start(name, site = 'main') {
      const child = spawn(CONSUMER, { PETREL_GROUP: group, PETREL_INSTANCE: name, PETREL_SITE: site }, 'SIGKILL')
      await child.prints(/joined/)
      return child
    },
    async watchdog(...flags) {
      const child = spawn([...PETREL, 'watchdog', '--group', group, ...flags, '--', ...CONSUMER])
      await child.prints(/watching/)
      return child
    },
    publish(many, extra) {
      const bodies = upTo(many).map(() => ({ number: ++count, amount: 7 * count, takesMs: 2, ...extra }))
      total += bodies.reduce((sum, { amount }) => sum + amount, 0)
      return Promise.all(bodies.map((body) => client.publish(group, body)))
    },
    roles: async () => (await view()).instances.map(({ name, role }) => `${name} ${role}`),
    async isExact() {
      await eventually(async () => (await view()).pending === 0)
      t.same((await view()).slots[0].state, { total, last: count, disorder: 0 })
    },
  }
}

t.jobs = 3

for (const warmth of ['hot', 'warm']) {
  t.test(`${warmth} standbys: the primary dies, then the secondary, and DR yields to one that returns`, async (t) => {
    const group = await orders(t, warmth, { standby: { secondary: warmth, dr: warmth } })
    const [, secondary, dr] = [await group.start('a'), await group.start('b'), await group.start('c', 'dr')]
    t.same(await group.roles(), ['a primary', 'b secondary', 'c dr'])
    for (const signal of [undefined, 'SIGKILL', undefined, 'SIGKILL', undefined])
      await group.publish(signal ? 1 : 20, { signal })
    await group.isExact()
    t.same(await group.roles(), ['c primary'])
    t.same([secondary.began('secondary'), dr.began('dr')], warmth === 'hot' ? [upTo(20, 1), upTo(41, 1)] : [[], []])
    await group.publish(100, { takesMs: 20 })
    await group.start('a')
    await group.isExact()
    await eventually(async () => (await group.roles()).join() === 'a primary,c dr')
    t.same(dr.began('primary'), upTo(dr.began('primary').length, 42), 'DR has begun each of its messages once')
  })
}

t.test('cold standbys are started on need, and stopped when a better one is there', async (t) => {
  const group = await orders(t, 'cold', { standby: { secondary: 'cold', dr: 'cold' } })
  await group.start('a')
  const [secondary, dr] = [await group.watchdog(), await group.watchdog('--site', 'dr')]
  const joinedBy = (watchdog) => watchdog.lines().filter(({ joined }) => joined)
  await group.publish(20)
  await group.isExact()
  t.same(await group.roles(), ['a primary'])
  t.notMatch(secondary.stdout + dr.stdout, /started/)
  dr.process.kill('SIGSTOP')
  for (const signal of ['SIGKILL', undefined, 'SIGKILL', undefined]) await group.publish(signal ? 1 : 20, { signal })
  await group.isExact()
  t.same(
    joinedBy(secondary)
      .map(({ recovery }) => recovery)
      .slice(0, 2),
    [undefined, '1'],
    'it starts a dead one again',
  )
  t.equal(await secondary.stop(), 0)
  dr.process.kill('SIGCONT')
  await group.publish(20)
  await group.isExact()
  t.match((await group.view()).instances, [{ site: 'dr', role: 'primary' }])
  await group.start('a')
  await eventually(async () => (await group.roles()).join() === 'a primary')
  await eventually(async () => !(await isRunning(joinedBy(dr)[0].joined)))
  await group.publish(5)
  await group.isExact()
})

t.test(
  'a primary that is paused past its lease commits nothing, and SIGTERM hands over between messages',
  async (t) => {
    const group = await orders(t, 'signals')
    const [a, b] = [await group.start('a'), await group.start('b')]
    await group.publish(1, { signal: 'SIGSTOP' })
    await group.publish(5)
    await group.isExact()
    a.process.kill('SIGCONT')
    await eventually(async () => (await group.roles()).join() === 'b primary,a secondary')
    await group.isExact()
    await group.publish(1, { signal: 'SIGTERM' })
    await group.publish(5)
    t.equal(await b.exited, 'SIGTERM')
    t.same(await group.roles(), ['a primary'], 'it has left, and did not wait for its lease')
    await group.isExact()
    await a.prints(/"began":12/)
    t.same([a.began('primary'), b.began('primary')], [[1, ...upTo(5, 8)], upTo(7, 1)])
  },
)

t.test('a message that kills every handler is parked, and the rest flow on', async (t) => {
  const group = await orders(t, 'fatal', { attempts: 2 })
  await group.watchdog()
  const [{ id }] = await group.publish(1, { fatal: true })
  await group.publish(3)
  await eventually(async () => (await group.view()).pending === 0)
  t.match(await client.listParked('fatal'), [{ id, attempts: 2, cause: /lost its lease/ }])
  t.equal((await group.view()).slots[0].state.last, 4)
})
