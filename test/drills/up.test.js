import { once } from 'node:events'
import { readdir, rm } from 'node:fs/promises'
import { createServer } from 'node:net'
import { join } from 'node:path'
import t from 'tap'
import { Child, eventually } from '#chaos/process/child.js'
import { freePorts } from '#chaos/process/cluster.js'
import { clientOf, isRunning, petrelFor, pidOf, untilReady } from '../support/real.js'
import { COUNTER } from '../support/sim.js'
import { temporaryFolder } from '../support/temporary.js'

const NAMES = ['n1', 'n2', 'n3']

async function oneError(t, child, message) {
  const { status, stderr } = await child.result()
  t.equal(status, 1)
  t.match(stderr, new RegExp(`^petrel: .*${message}.*\\n$`))
}

t.test('after SIGKILL of every node under load, up brings back every acknowledged change', async (t) => {
  const dir = await temporaryFolder(t)
  const petrel = petrelFor(t)
  let up = petrel('up', '--dir', dir, '--port', `${await freePorts(3)}`, '--no-watchdog')
  const endpoints = await untilReady(up)
  const holder = await clientOf(t, endpoints, { ttl: '2m' })
  await holder.createSession('counter', COUNTER, { force: true })
  const grant = await holder.lock('a').acquire()

  const WRITERS = 16
  let acknowledged = 0
  for (let round = 1; round <= 2; round++) {
    const client = await clientOf(t, endpoints)
    const writers = Array.from({ length: WRITERS }, async () => {
      for (;;)
        await client
          .action('counter', 'add')
          .fire()
          .then(() => acknowledged++)
    })
    const ended = Promise.allSettled(writers)
    await eventually(() => acknowledged > round * 3000)
    const pids = await Promise.all(NAMES.map((name) => pidOf(dir, name)))
    for (const pid of pids) process.kill(pid, 'SIGKILL')
    await Promise.all([client.close(), ended])
    t.match(up.stderr, /n2 has stopped \(SIGKILL\)/)
    t.equal(await up.stop(), 0, 'up was still running')

    up = petrel('up', '--dir', dir, '--no-watchdog')
    t.same(await untilReady(up), endpoints)
    const { total } = (await holder.getSession('counter')).marking
    t.ok(total >= acknowledged && total <= acknowledged + WRITERS, `${total} stored, ${acknowledged} acknowledged`)
    acknowledged = total
  }
  t.equal(await grant.release(), true)
  await holder.close()
  const pids = await Promise.all(NAMES.map((name) => pidOf(dir, name)))
  t.equal(await up.stop('SIGINT'), 0)
  t.same(await Promise.all(pids.map(isRunning)), [false, false, false])
})

t.test('up that is stopped as it starts leaves no process behind', async (t) => {
  const dir = await temporaryFolder(t)
  const up = petrelFor(t)('up', '--dir', dir, '--nodes', '1', '--port', `${await freePorts(1)}`)
  await up.prints(/n1: clients/)
  t.equal(await up.stop(), 0)
  t.notMatch((await new Child(['ps', '-eww', '-o', 'args=']).result()).stdout, dir)
})

t.test('a taken port gets one error, and nothing is made', async (t) => {
  const dir = await temporaryFolder(t)
  const port = await freePorts(3)
  for (const taken of [port + 1, port + 102]) {
    const squatter = createServer().listen(taken, '127.0.0.1')
    await once(squatter, 'listening')
    await oneError(t, petrelFor(t)('up', '--dir', dir, '--port', `${port}`), `${taken}: the port is already in use`)
    squatter.close()
  }
  t.same(await readdir(dir), [])
})

t.test('a folder in use gets one error and stops no node, and a wiped node never starts afresh', async (t) => {
  const dir = await temporaryFolder(t)
  const petrel = petrelFor(t)
  const up = petrel('up', '--dir', dir, '--port', `${await freePorts(3)}`)
  const client = await clientOf(t, await untilReady(up))
  await client.createSession('counter', COUNTER, { force: true })
  const pid = await pidOf(dir, 'n1')
  await oneError(t, petrel('up', '--dir', dir, '--port', `${await freePorts(3)}`), 'is in use by another process')
  await oneError(t, petrel('serve', '--config', join(dir, 'n1/node.yaml')), 'is in use by another process')
  t.equal(await pidOf(dir, 'n1'), pid)
  t.ok((await client.status()).nodes.every(({ reachable }) => reachable))
  await client.close()
  await up.stop()
  await oneError(t, petrel('up', '--dir', dir, '--nodes', '5'), 'holds a cluster of 3')

  await rm(join(dir, 'n3/data'), { recursive: true })
  const port = await freePorts(3)
  const moved = petrel('up', '--dir', dir, '--port', `${port}`, '--no-watchdog')
  const endpoints = await untilReady(moved)
  t.equal(endpoints[0], `127.0.0.1:${port}`)
  await eventually(() => /n3 has stopped \(exit 65\): .*holds no Petrel data/.test(moved.stderr))
  t.match(await (await clientOf(t, endpoints)).listSessions(), [{ name: 'counter' }])
})

t.test('up becomes ready though its nodes are killed as they start', async (t) => {
  const up = petrelFor(t)('up', '--dir', await temporaryFolder(t), '--port', `${await freePorts(3)}`)
  for (const name of ['n1', 'n2', 'n3'])
    process.kill(Number((await up.prints(new RegExp(`${name}: .*pid (\\d+),`)))[1]), 'SIGKILL')
  t.equal((await untilReady(up)).length, 3)
})
