// Operations that are short on the wire and long to apply must be charged, so that a batch of them takes many entries.
import assert from 'node:assert/strict'
import t from 'tap'
import { Machine } from '#src/machine/machine.js'
import { prepareWorkflow } from '#src/spec/workflow/read.js'
import { MachineDriver } from '../support/machine-driver.js'

const LONG_INPUT = JSON.stringify({ list: Array(50_000).fill(0) })
const ADMIN = { kind: 'admin' }

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index))
const tasksOf = (count, make) => Object.fromEntries(times(count, (index) => [`t${index}`, make(index)]))
const start = (id, input = LONG_INPUT) => ({ type: 'start-run', workflow: 'w', id, input })

function deploy(workflow) {
  const driver = new MachineDriver()
  const client = driver.client()
  const definition = prepareWorkflow(JSON.stringify({ workflow: 'w', ...workflow }))
  assert.equal(client.do({ type: 'deploy', definition }).status, 'stored')
  return { driver, client, run: (id) => driver.machine.workflows.components.runs.find(id) }
}

/** Returns the replies that the batch's own entry gives. */
function sendBatch(client, operations) {
  const events = client.send({ type: 'batch', seq: client.seq, ack: client.seq, operations })
  return events.find(({ type }) => type === 'replies').replies
}

/** Applies entries until nothing is due, each also to a replica that is restored just before it. Returns their count. */
function drain(driver) {
  const records = new Map()
  let entries = 0
  for (; driver.machine.nextDue <= driver.now; entries++) {
    for (const [key, value] of driver.machine.store.takeChanges().changes) {
      if (value === null) records.delete(key)
      else records.set(key, value)
    }
    const restored = new Machine(records)
    restored.apply(driver.now, [])
    driver.apply()
    assert.equal(restored.store.hash(), driver.machine.store.hash())
  }
  return entries
}

t.test('the conditions of one run are spread over entries, and each gets its right value', async (t) => {
  const tasks = tasksOf(40, (index) => ({ when: `${index} in input.list` }))
  tasks.last = { after: ['t0', 't39'], join: 'settled', when: 'skipped.t39' }
  const { driver, client, run } = deploy({ tasks })
  client.do(start('r'))
  t.ok(run('r').settled < 25, `${run('r').settled} were skipped in the first entry`)
  t.ok(drain(driver) > 5)
  const states = run('r').taskPlans.map((taskPlan) => run('r').stateOf(taskPlan))
  t.same(states, ['active', ...Array(39).fill('skipped'), undefined])
})

t.test('a run ends when its postponed tasks are skipped, and may be cancelled before that', async (t) => {
  const { driver, client, run } = deploy({ tasks: tasksOf(40, (index) => ({ when: `${index + 1} in input.list` })) })
  client.do(start('kept'))
  client.do(start('cancelled'))
  client.do({ type: 'cancel-run', id: 'cancelled' })
  drain(driver)
  t.same([run('kept').row.status, run('cancelled').row.status], ['done', 'cancelled'])
  t.ok(run('cancelled').settled < 40)
})

t.test('a condition that takes too long makes an incident that says so', async (t) => {
  const { client, run } = deploy({ tasks: { a: { when: times(20, () => '1 in input.list').join('||') } } })
  client.do(start('r'))
  t.match(run('r').tasks[0], { state: 'incident', incident: { kind: 'condition', cause: /more than 500000 steps/ } })
})

for (const [who, task] of Object.entries({ people: { user: 'clerk' }, workers: {} })) {
  t.test(`the computed names of tasks for ${who} are spread over entries`, async (t) => {
    const tasks = tasksOf(40, (index) => ({
      ...task,
      uses: { lock: { cel: `"${index}-" + string(size(input.list))` } },
    }))
    const { driver, client, run } = deploy({ tasks })
    const worker = { type: 'work', identity: 'i', name: 'n', tasks: Object.keys(tasks), concurrency: 100, has: [] }
    if (!task.user) t.equal(client.do(worker).status, 'working')
    const granted = () => run('r').jobs.filter(({ row }) => row.ticket !== null).length
    client.do(start('r'))
    t.ok(granted() < 15, `${granted()} asked in the first entry`)
    drain(driver)
    t.equal(granted(), 40)
    t.equal(driver.machine.views.describe('lock/39-50000', ADMIN).holders.length, 1)
  })
}

t.test('starting a run is charged for its input, and for the stored input that it is compared with', async (t) => {
  const { driver, client } = deploy({ tasks: { a: null } })
  const medium = JSON.stringify('x'.repeat(10_000))
  t.ok(
    sendBatch(
      driver.client(),
      times(200, (index) => start(`r${index}`, medium)),
    ).length < 120,
  )
  client.do(start('long'))
  const replies = sendBatch(client, Array(1000).fill(start('long', '1')))
  t.match(replies[0].error, { message: /another input/ })
  t.ok(replies.length < 15, `${replies.length} ran`)
})

t.test('a spelling hint is given only where it is cheap', async (t) => {
  const errorsFor = (names, stray) => {
    const { client } = deploy({
      input: Object.fromEntries(names.map((name) => [name, 'string?'])),
      tasks: Object.fromEntries(names.map((name) => [name, null])),
    })
    client.do(start('r', '{}'))
    const operations = [start('new', `{"${stray}":1}`), { type: 'claim', run: 'r', task: stray, by: 'ann' }]
    return operations.map((operation) => client.do(operation).error.message)
  }
  for (const message of errorsFor(['price', 'quantity'], 'prize')) t.match(message, /did you mean "price"/)
  const longNames = times(32, (index) => `field${index}`.padEnd(64, 'x'))
  for (const message of errorsFor(longNames, 'y'.repeat(64))) t.match(message, /unknown (field|task) "y+"\)?$/)
})

/** Returns a client of a machine whose group `g` has 1,000 parked messages that no group matches. */
function parkUnmatched(topicEnding) {
  const driver = new MachineDriver()
  const client = driver.client()
  const standby = { secondary: 'warm', dr: 'warm' }
  const limits = { attempts: 3, timeoutMs: 30_000, backoffMs: 0, maxPending: 100_000 }
  client.do({
    type: 'create-group',
    settings: { name: 'g', topics: ['in'], primaries: 1, routing: 'lru', standby, ...limits },
  })
  const join = client.seq
  client.do({ type: 'join', group: 'g', name: 'i', site: 'main' })
  client.do({ type: 'ack', inbox: { seq: join }, through: driver.machine.counts.lastFence })
  for (let round = 0; round < 4; round++) {
    client.do({ type: 'publish', topic: 'in', body: { text: '1' } })
    const fence = driver.machine.messaging.groups.find('g').slots[0].claim.position
    const emit = times(250, (index) => ({ topic: `out.${round}.${index}${topicEnding}`, body: { text: '1' } }))
    assert.equal(client.do({ type: 'commit', join, fence, emit }).status, 'ok')
  }
  return client
}

t.test('a resend is charged for the messages that stay parked, and long topics shorten its page', async (t) => {
  const resend = { type: 'unpark', group: 'g', as: 'resend' }
  const replies = sendBatch(parkUnmatched(''), Array(1000).fill(resend))
  t.equal(replies[0].skipped.count, 1000)
  t.ok(replies.length < 20, `${replies.length} ran`)

  const client = parkUnmatched('.a'.repeat(490))
  const pages = []
  for (let skipped; (skipped = client.do({ ...resend, after: skipped?.lastId }).skipped);) pages.push(skipped.count)
  t.same(pages, [197, 197, 197, 197, 197, 15])
})
