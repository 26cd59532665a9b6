// What the stored fixtures hold from cluster version 2 on, beside the contents of fixture-state.js. The checks must pass
// at any later date, so everything that ends by itself is set to last for years.
import { eventually } from '#chaos/process/child.js'

const YEAR = '366d'
const OFFICE = {
  protocol: 'office',
  places: { calls: 3, printer: 1 },
  actions: { lookup: { spend: 'calls', per: YEAR }, print: { hold: 'printer', cooldown: YEAR } },
}

/** Leaves a request waiting. It fails when the fixture's client closes, after the files have been written. */
const leaveWaiting = (request, options) => void request.acquire(options).catch(() => undefined)

async function fillFlowControl(client) {
  await client.createSession('office', OFFICE, { force: true })
  await client.action('office', 'lookup').fire()
  await client.action('office', 'print').run(() => undefined)
  await client.rate('api', { limit: 10, per: YEAR, cost: 8 }).run((grant) => grant.charge('api', 6))
  await client.setQuota('semaphore/tenant-*', { permits: 1, maxWaiters: 5 })
  const tenant = client.semaphore('tenant-1')
  await tenant.acquire({ label: 'holder' })
  leaveWaiting(tenant, { label: 'fair', fair: { key: 'paid', weight: 4 } })
  leaveWaiting(tenant, { label: 'urgent', priority: 10, supersede: 'main' })
  await eventually(async () => (await client.getSession('semaphore/tenant-1')).waiters.length === 2)
  await client.election('boss').acquire({ value: 'host-1' })
}

async function checkFlowControl(t, client) {
  t.match((await client.getSession('office')).marking, { calls: 2, printer: 0 })
  const spend = (cost) => client.rate('api', { limit: 10, per: YEAR, cost }).tryAcquire()
  t.same([await spend(5), (await spend(4)) !== undefined], [undefined, true])
  t.match(await client.listQuotas(), [{ pattern: 'semaphore/tenant-*', permits: 1, maxWaiters: 5 }])
  const { holders } = await client.getSession('semaphore/tenant-1')
  t.match(holders, [{ label: 'holder', client: 'fixture', since: String }])
  t.match(await client.election('boss').leader(), { value: 'host-1' })
}

const PARCEL = { workflow: 'parcel', tasks: { delivered: { waitFor: 'delivered' } } }
const ORDER = {
  workflow: 'order',
  uses: { lock: 'customer' },
  tasks: {
    charge: { undo: 'refund' },
    pack: { after: 'charge', forEach: 'input.lines', concurrency: 2, retry: 1 },
    send: { run: 'parcel' },
    rate: { after: ['pack', 'send'], waitFor: 'rating' },
    refund: {},
  },
}
const TRIAL = { workflow: 'trial', tasks: { rest: { sleep: '3650d' } } }

async function fillWorkflows(client) {
  for (const workflow of [PARCEL, ORDER, TRIAL]) await client.deployWorkflow(workflow)
  const pack = ({ item }) => (item === 'b' ? JSON.parse('') : `packed ${item}`)
  const worker = await client.work({ charge: () => 'charged', pack }, { onError: () => undefined })
  await client.startRun('order', { id: 'order-1', input: { lines: ['a', 'b', 'c'] } })
  await client.signalRun('order-1', 'rating', 5)
  await eventually(async () => (await client.getRun('order-1')).tasks.pack.items?.done === 2)
  await eventually(async () => (await client.incidents({ runId: 'order-1' }))[0])
  await worker.stop()
  await client.createSchedule({ name: 'monthly', workflow: 'trial', cron: '0 2 1 * *', timezone: 'Europe/Berlin' })
  await client.pauseSchedule('monthly')
  await client.triggerSchedule('monthly', { id: 'by-hand' })
  await (await client.startRun('trial', { id: 'trial-1' })).pause()
}

async function checkWorkflows(t, client) {
  t.equal(await client.lock('customer').tryAcquire(), undefined)
  const schedule = await client.getSchedule('monthly')
  t.match(schedule, { state: 'paused', cron: '0 2 1 * *', timezone: 'Europe/Berlin' })
  t.match(await client.getRun(schedule.lastRun.id), { workflow: 'trial', tasks: { rest: { state: 'sleeping' } } })
  t.match(await client.getRun('trial-1'), { phase: 'paused' })
  await (await client.incidents({ runId: 'order-1' }))[0].complete('packed by hand')
  const [parcel] = await client.listRuns({ workflow: 'parcel' })
  await client.signalRun(parcel.id, 'delivered', 'today')
  t.same((await (await client.getRun('order-1')).result()).output, {
    charge: 'charged',
    pack: ['packed a', 'packed by hand', 'packed c'],
    send: { delivered: 'today' },
    rate: 5,
  })
}

/** Leaves an instance that has claimed three messages and committed none of them. */
async function fillPrefetch(client) {
  await client.createGroup({ group: 'ahead', topics: ['ahead'], prefetch: 3, timeout: '24h' })
  for (const body of [1, 2, 3, 4]) await client.publish('ahead', body)
  await new Promise((begun) => client.joinGroup('ahead', { handle: () => new Promise(() => begun()) }))
}

export async function fillVersion2(client) {
  await fillFlowControl(client)
  await fillWorkflows(client)
  await fillPrefetch(client)
}

export async function checkVersion2(t, client) {
  await checkFlowControl(t, client)
  await checkWorkflows(t, client)
  t.match(await client.getGroup('ahead'), { settings: { prefetch: 3 }, pending: 4 })
}

/** Checks the waiters and the history, which a data folder keeps and a restore does not. */
export async function checkVersion2Folder(t, client) {
  t.match((await client.getSession('semaphore/tenant-1')).waiters, [
    { label: 'urgent', priority: 10 },
    { label: 'fair', fair: { key: 'paid', weight: 4 } },
  ])
  const { records } = await client.history({ session: 'rate/api', client: 'fixture' })
  t.match(records, [{ type: 'released' }, { type: 'granted' }])
}
