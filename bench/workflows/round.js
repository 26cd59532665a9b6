// Runs one round, in a process of its own. It prints each sample as a line of JSON.
import { join } from 'node:path'
import { spreadOver, withCluster, writersOn } from '../scale/setup.js'
import { median, megabytesOf, times } from '../support/figures.js'
import { measureLoop } from '../support/loop.js'
import { WAITING } from './table.js'

const TASKS_PER_RUN = 5
const RUNS_IN_FLIGHT = 256
const TURNS = 7

const plan = JSON.parse(process.argv[2])
const { seconds, warm = 20, figures } = plan
const report = (figure, value) => console.log(JSON.stringify({ figure, client: 'Petrel', value }))

const names = times(TASKS_PER_RUN, (at) => `step${at}`)
const chain = Object.fromEntries(names.map((name, at) => [name, at === 0 ? {} : { after: names[at - 1] }]))
const handlers = Object.fromEntries(names.map((name) => [name, () => undefined]))

/** The workflow's runs are removed after a second, so the cost includes the whole life of a run. */
async function measureTasks({ servers, clients: [starter, working] }, forSeconds, journal) {
  await starter.deployWorkflow({ workflow: 'chain', retention: '1s', tasks: chain })
  const worker = await working.work(handlers, { concurrency: RUNS_IN_FLIGHT, journal })
  const step = async () => (await (await starter.startRun('chain')).result()).status === 'done'
  const { perSecond, nodesCpu } = await measureLoop(servers, Array(RUNS_IN_FLIGHT).fill(step), forSeconds)
  await worker.stop()
  return { perSecond: perSecond * TASKS_PER_RUN, nodesCpu }
}

async function tasks(stage) {
  const writers = await writersOn(stage.clients)
  await measureLoop(stage.servers, writers, warm)
  await measureTasks(stage, warm)
  const { perSecond } = await measureTasks(stage, seconds)
  const writes = (await measureLoop(stage.servers, writers, seconds)).perSecond
  report('tasks', perSecond)
  report('writes', writes)
  report('share', perSecond / writes)
  report('journalled', (await measureTasks(stage, seconds, join(stage.servers.reaper.folder, 'journal'))).perSecond)
  // With node flags, the nodes are stopped in good order, because a node writes its profile as it exits.
  if (plan.nodeFlags.length > 0) await Promise.all(stage.servers.nodes.map(({ child }) => child.stop()))
}

/** Both clusters run at once and are measured in turn, so that noise affects both alike. */
async function waitingRuns(stages) {
  for (const [at, stage] of stages.entries()) {
    const waiting = { ask: { user: 'clerk', form: { ok: 'boolean' } }, fetch: {}, file: { after: ['ask', 'fetch'] } }
    await stage.clients[0].deployWorkflow({ workflow: 'waiting', tasks: waiting })
    await spreadOver(stage.clients, WAITING[at], (client, n) => client.startRun('waiting', { input: { n } }))
    await measureTasks(stage, warm)
  }
  const ratios = []
  for (let turn = 0; turn < TURNS; turn++) {
    const [small, large] = [await measureTasks(stages[0], 2), await measureTasks(stages[1], 2)]
    ratios.push(large.nodesCpu / small.nodesCpu)
  }
  report('cost', median(ratios))
  report('memory', Math.max(...stages[1].servers.nodes.map(({ child }) => megabytesOf(child.process.pid, 'VmHWM'))))
}

if (figures.includes('tasks')) await withCluster(tasks, plan)
if (figures.includes('waitingRuns')) await withCluster((small) => withCluster((large) => waitingRuns([small, large])))
process.exit()
