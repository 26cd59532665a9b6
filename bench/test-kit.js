// Measures how long the test kit takes to load, to start, and to skip time. Each round runs in a new process.
import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { availableParallelism } from 'node:os'

const ROUNDS = 5
const shopFile = (name) => readFileSync(new URL(`../examples/shop/${name}`, import.meta.url), 'utf8')

async function runOrder(cluster) {
  const client = await cluster.connect()
  for (const name of ['invoice.yaml', 'order.yaml']) await client.deployWorkflow(shopFile(name))
  const done = () => ({})
  const track = ({ iteration }) => ({ delivered: iteration > 72 })
  await client.work({ reserve: done, charge: done, ship: done, track, send_invoice: done })
  const run = await client.startRun('order', { input: { customer: 'c-1', items: ['lamp', 'rug'] } })
  await cluster.advance('2d')
  await client.signalRun(run.id, 'carrier', {})
  await cluster.advance('33d')
  if ((await run.result()).status !== 'done') throw new Error('the order has failed')
}

async function round() {
  const figures = {}
  async function measure(name, work) {
    const [began, cpu] = [performance.now(), process.cpuUsage()]
    const result = await work()
    const { user, system } = process.cpuUsage(cpu)
    figures[name] = { ms: performance.now() - began, cpuMs: (user + system) / 1000 }
    return result
  }
  const { createTestCluster } = await measure('import', () => import('petrel/testing'))
  const start = async () => {
    const cluster = await createTestCluster()
    return { cluster, client: await cluster.connect() }
  }
  const { cluster, client } = await measure('first cluster and client', start)
  await measure('order workflow, with 73 polls', () => runOrder(cluster))
  const grant = await client.lock('held').acquire()
  await measure('90 days with a lock held', () => cluster.advance('90d'))
  if (!(await grant.release())) throw new Error('the grant was lost')
  let ticks = 0
  await client.deployWorkflow({ workflow: 'report', tasks: { report: {} } })
  await client.work({ report: () => void ticks++ })
  await client.createSchedule({ name: 'hourly', workflow: 'report', every: '1h' })
  await measure('90 days of an hourly schedule', () => cluster.advance('90d'))
  if (ticks !== 90 * 24) throw new Error(`the schedule has ticked ${ticks} times`)
  await cluster.close()
  await (await measure('later cluster and client', start)).cluster.close()
  return figures
}

if (process.argv[2] === 'round') console.log(JSON.stringify(await round()))
else {
  const rounds = Array.from({ length: ROUNDS }, () =>
    JSON.parse(execFileSync(process.execPath, [import.meta.filename, 'round'])),
  )
  console.log(`Medians of ${ROUNDS} processes, ${availableParallelism()} cores, Node ${process.version}`)
  for (const name of Object.keys(rounds[0])) {
    const median = (key) => rounds.map((figures) => figures[name][key]).sort((a, b) => a - b)[ROUNDS >> 1]
    console.log(`${name.padEnd(32)}${median('ms').toFixed(1).padStart(8)} ms, ${median('cpuMs').toFixed(1)} ms of CPU`)
  }
}
