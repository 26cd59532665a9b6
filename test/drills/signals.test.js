import { readFileSync } from 'node:fs'
import t from 'tap'
import { Child, eventually } from '#chaos/process/child.js'
import { clientOf, petrelFor, startCluster } from '../support/real.js'

const { endpoints } = await startCluster(t, { size: 1 })
const client = await clientOf(t, endpoints, { ttl: '60s' })
const UNSHARE = ['unshare', '--user', '--map-root-user', '--pid', '--fork', '--kill-child']
const { status: probe } = await new Child(['sh', '-c', `${UNSHARE.join(' ')} true`]).result()
const needsNamespace = { skip: probe !== 0 && 'unshare cannot make a PID namespace here' }
let programs = 0
t.jobs = 3

function start(t, plan, wrapper = []) {
  const command = [process.execPath, 'test/support/signalled.js', JSON.stringify({ ...plan, endpoints })]
  const child = new Child([...wrapper, ...command], { stdio: 'pipe' })
  t.teardown(() => child.stop('SIGKILL'))
  return child
}

/** Starts a worker or an instance, and signals it in the middle of its job. It resolves once the signal has been heard. */
async function interrupt(t, signal, plan, wrapper) {
  const name = `program-${++programs}`
  let run
  if (plan.kind === 'worker') {
    await client.deployWorkflow({ workflow: name, tasks: { job: {} } })
    run = await client.startRun(name)
  } else {
    await client.createGroup({ group: name, topics: [name] })
    await client.publish(name, 'work')
  }
  const child = start(t, { ...plan, name }, wrapper)
  await child.prints(/began/)
  const { pid } = child.process
  const target = wrapper ? Number(readFileSync(`/proc/${pid}/task/${pid}/children`, 'latin1')) : pid
  process.kill(target, signal)
  await child.prints(/heard/)
  return { child, run, finish: () => child.process.stdin.write('go\n') }
}

for (const [kind, signal, when, versions] of [
  ['worker', 'SIGINT', 'before', []],
  ['worker', 'SIGTERM', 'before', [4]],
  ['worker', 'SIGINT', 'after', [3]],
  ['instance', 'SIGTERM', 'after', [4]],
  ['instance', 'SIGTERM', 'before', [3, 4]],
]) {
  t.test(`${signal} lets the ${kind} finish and then ends it, with signal-exit [${versions}] ${when}`, async (t) => {
    const { child, run, finish } = await interrupt(t, signal, { kind, [when]: versions })
    finish()
    const { status, stdout } = await child.result()
    t.equal(status, signal)
    t.match(stdout, /^began\nheard\nfinished\n/)
    for (const version of versions) t.match(stdout, `exit hook ${version}`)
    if (run) t.match(await client.getRun(run.id), { status: 'done' })
  })
}

for (const [kind, before] of Object.entries({ worker: [], instance: [4] })) {
  t.test(`as process 1, the ${kind} finishes and exits, with signal-exit [${before}]`, needsNamespace, async (t) => {
    const { child, finish } = await interrupt(t, 'SIGTERM', { kind, before }, UNSHARE)
    finish()
    t.match(await child.result(), { status: 143, stdout: /^began\nheard\nfinished\n/ })
  })
}

t.test('a forwarded copy of the signal still waits for the job', async (t) => {
  const { child, finish } = await interrupt(t, 'SIGINT', { kind: 'worker', isForwarded: true })
  await child.prints(/copied/)
  finish()
  t.match(await child.result(), { status: 'SIGINT', stdout: /^began\nheard\ncopied\nfinished\n/ })
})

t.test('a second signal does not wait for the job', async (t) => {
  const { child } = await interrupt(t, 'SIGTERM', { kind: 'worker', before: [4] })
  t.equal(await child.stop('SIGINT'), 'SIGINT')
  t.notMatch(child.stdout, /finished/)
})

t.test('a program that handles SIGTERM has its worker stopped, and decides itself when to end', async (t) => {
  const { child, finish } = await interrupt(t, 'SIGTERM', { kind: 'worker', before: [4], handles: 'SIGTERM' })
  finish()
  await child.prints(/stopped/)
  child.process.kill('SIGTERM')
  await child.prints(/handled[^]*stopped[^]*handled/)
  t.equal(await child.stop('SIGKILL'), 'SIGKILL')
})

t.test('a program that handles SIGINT keeps its worker', async (t) => {
  const { child, run, finish } = await interrupt(t, 'SIGINT', { kind: 'worker', handles: 'SIGINT' })
  finish()
  await run.result()
  await client.startRun((await client.getRun(run.id)).workflow)
  await child.prints(/began[^]*began/)
  t.notMatch(child.stdout, /stopped/)
})

t.test('a leader resigns and a candidate withdraws, long before their leases end', async (t) => {
  const plan = { kind: 'leader', name: 'office', before: [4] }
  const leader = start(t, plan)
  await leader.prints(/began/)
  const candidate = start(t, plan)
  await eventually(async () => (await client.getSession('election/office')).waiters.length === 1)
  t.equal(await candidate.stop(), 'SIGTERM')
  t.equal(await leader.stop(), 'SIGTERM')
  t.match(leader.stdout, /resigned CLOSED/)
  t.ok(await client.election('office').tryAcquire())
})

t.test('a leader whose program handles SIGTERM keeps the lead', async (t) => {
  const leader = start(t, { kind: 'leader', name: 'own-handler', handles: 'SIGTERM' })
  await leader.prints(/began/)
  leader.process.kill('SIGTERM')
  await leader.prints(/handled/)
  t.notOk(await client.election('own-handler').tryAcquire())
  t.notMatch(leader.stdout, /resigned/)
})

t.test(
  'exec aborts the actions of a command that a real-time signal kills',
  { skip: process.platform !== 'linux' },
  async (t) => {
    const actions = { migrate: { take: 'schema', onAbort: 'park' } }
    await client.createSession('killed', { protocol: 'p', places: { schema: 1 }, actions }, { force: true })
    const exec = petrelFor(t, endpoints)('exec', '--action', 'killed:migrate', '--', 'sh', '-c', 'kill -40 $$')
    t.match(await exec.result(), { status: 255, stderr: /is parked/ })
  },
)
