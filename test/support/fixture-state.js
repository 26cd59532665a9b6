// What the stored fixtures hold. A later format may add to it, but must still pass these checks with the older files.
import { eventually } from '#chaos/process/child.js'
import { COUNTER } from './sim.js'

/** The first release's fixtures add a lone surrogate to this name, which a new session or run can no longer have. */
const ODD_NAME = 'café\t'
const CLINIC = {
  protocol: 'clinic',
  params: { rooms: 2 },
  roles: { nurse: {} },
  places: { rooms: 'rooms' },
  actions: { treat: { role: 'nurse', hold: 'rooms', onAbort: 'park' } },
}

const TALK = { protocol: 'talk', channels: { kept: { retain: 2 }, jobs: { deliver: 'one' } } }
const LONG = 'x'.repeat(70_000)

async function fillMessages(client) {
  await client.createSession('talk', TALK)
  await client.setChannel('talk', 'jobs', { window: 5 })
  const ann = await client.enroll('talk', { name: 'ann' })
  ann.receive('jobs')
  for (const body of [LONG, Uint8Array.of(1, 2)]) await ann.send('kept', body, { echo: true })
  await ann.send('jobs', 'open')
  await client.createGroup({ group: 'sum', topics: ['sum.>'], attempts: 1, maxPending: 1 })
  const handle = ({ message, state }) => state + message.body.amount
  const instance = await client.joinGroup('sum', { initial: 0, handle, onError: () => undefined })
  for (const body of [{ amount: 3 }, null, { amount: 4 }]) await client.publish('sum.in', body)
  await eventually(async () => (await client.getGroup('sum')).pending === 0)
  await instance.leave()
  await client.publish('sum.in', { amount: 5 })
}

async function checkMessages(t, client) {
  const bob = await client.enroll('talk', { name: 'bob' })
  const take = async (messages) => (await messages.next()).value.body
  const kept = bob.receive('kept')
  t.same(
    [(await take(kept)) === LONG, [...(await take(kept))], await take(bob.receive('jobs'))],
    [true, [1, 2], 'open'],
  )
  t.match(await client.listChannels('talk'), [{ overrides: { window: 5 } }, { receivers: [{ unacknowledged: 2 }] }])
  t.match(await client.getGroup('sum'), { slots: [{ state: 7 }], pending: 1, parked: 1 })
  t.match(await client.listParked('sum'), [{ topic: 'sum.in', attempts: 1, cause: /amount/ }])
}

const VISIT = {
  workflow: 'visit',
  tasks: {
    fetch: { writes: 'chart' },
    sign: { after: 'fetch', user: 'nurse', form: { ok: 'boolean' }, claimFor: '24d', uses: { lock: 'pen' } },
    broken: { retry: 1 },
    book: { after: ['sign', 'broken'], reads: 'chart' },
  },
}

async function fillWorkflows(client) {
  await client.deployWorkflow(VISIT)
  await client.startRun('visit', { id: ODD_NAME, input: { n: 1 } })
  const handlers = { fetch: ({ data }) => (data.chart.set(['seen']), 'fetched'), broken: () => JSON.parse('') }
  const worker = await client.work(handlers, { name: 'worker-1', onError: () => undefined })
  await (await eventually(async () => (await client.worklist('nurse'))[0])).claim('nurse-1')
  await worker.stop()
  await client.deployWorkflow({ workflow: 'visit', tasks: { other: {} } })
}

async function checkWorkflows(t, client, oddName) {
  const run = await client.getRun(oddName)
  t.match(run, { version: 1, tasks: { sign: { state: 'claimed', by: 'nurse-1' }, broken: { state: 'incident' } } })
  t.equal(await client.lock('pen').tryAcquire(), undefined)
  await client.workItem(oddName, 'sign', 'nurse-1').complete({ ok: true })
  await (await client.incidents())[0].complete(0)
  await client.work({ book: ({ input, data }) => [input.n, data.chart.get()] })
  t.same((await run.result()).output, { fetch: 'fetched', sign: { ok: true }, broken: 0, book: [1, ['seen']] })
}

export async function fillFixture(client, halfway) {
  await client.createSession(ODD_NAME, COUNTER, { force: true })
  await client.createSession('clinic', CLINIC)
  await client.lock('owned').acquire({ owner: 'node-1' })
  const nurse = await client.enroll('clinic', { name: 'nurse-1', role: 'nurse' })
  await (await nurse.action('treat').acquire({ label: 'parked' })).abort()
  await client.action(ODD_NAME, 'add').fire()
  await fillMessages(client)
  await fillWorkflows(client)
  await halfway()
  await nurse.action('treat').acquire({ label: 'held' })
  await client.setParams('semaphore/gpu', { permits: 3 })
  await client.admin.createToken('reader', { kind: 'read', prefixes: ['clinic'] })
  await client.admin.setLimits({ waiters: 77 })
  await client.action(ODD_NAME, 'add').fire()
}

export async function checkFixture(t, client) {
  const { name: oddName } = (await client.listSessions()).find(({ name }) => name.startsWith(ODD_NAME))
  t.ok([ODD_NAME, `${ODD_NAME}\ud800`].includes(oddName))
  t.equal((await client.getSession(oddName)).marking.total, 2)
  t.match(await client.getSession('clinic'), {
    marking: { rooms: 0 },
    participants: [{ name: 'nurse-1', role: 'nurse' }],
    holders: [
      { label: 'parked', parked: true },
      { label: 'held', parked: false },
    ],
  })
  t.same((await client.getSession('semaphore/gpu')).overrides, { permits: 3 })
  t.match(await client.admin.listTokens(), [{ name: 'reader', scope: { kind: 'read', prefixes: ['clinic'] } }])
  t.equal((await client.admin.limits()).waiters, 77)
  t.equal((await client.lock('owned').acquire({ owner: 'node-1' })).fence, 1)
  await checkMessages(t, client)
  await checkWorkflows(t, client, oddName)
  t.ok((await client.lock('new').fire()).fence > 5)
}
