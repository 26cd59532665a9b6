// Measures what sleeping runs take of a real node's memory, and what happens when many of them wake together.
import { setTimeout as sleep } from 'node:timers/promises'
import { eventually, PETREL } from '#chaos/process/child.js'
import { ProcessCluster } from '#chaos/process/cluster.js'
import { Reaper } from '#chaos/process/reaper.js'
import { MIB } from '#src/api/memory.js'
import { connect } from 'petrel'
import { megabytesOf, rounded, times } from '../support/figures.js'
import { lostAmong, spreadOver, withCluster } from './setup.js'
import { PROBE_FLAGS, watchStalls } from './stalls.js'

const HEAP_MIB = 6144
const BYSTANDERS = 20
const PATIENCE_MS = 180_000
/** The timers fall due after this long for each run, which leaves the time to start them all. */
const LEAD_MS_PER_RUN = 0.4
/** V8 prints the size of the heap, in MiB, before and after each major collection, with what it has reserved in brackets. */
const HEAP_AFTER_COLLECTION = /Mark-Compact .*?-> ([\d.]+ \([\d.]+\))/g

/** The sleep is the first of 50 tasks in a row. */
function workflowOf(sleep) {
  const later = times(49, (at) => [`t${at + 1}`, { after: `t${at}` }])
  return { workflow: 'reminder', tasks: { t0: { sleep }, ...Object.fromEntries(later) } }
}

const startRuns = (clients, count) =>
  spreadOver(clients, count, async (client, at) => {
    await client.startRun('reminder', { id: `reminder-${at}`, input: { customer: at } })
  })

/** Fills a cluster of one node with sleeping runs, and then restarts the node. */
export async function sleepers({ runs }) {
  const reaper = new Reaper()
  try {
    const [{ configFile, endpoint }] = (await ProcessCluster.found(reaper.folder, 1)).nodes
    const [node, main] = PETREL
    const flags = [`--max-old-space-size=${HEAP_MIB}`, ...PROBE_FLAGS]
    const launch = () => reaper.spawn([node, ...flags, main, 'serve', '--config', configFile], {})
    const open = () => eventually(() => connect({ endpoints: endpoint }).catch(() => false), PATIENCE_MS)
    const residentOf = ({ process: { pid } }) =>
      `${rounded(megabytesOf(pid, 'VmRSS'))} MB, of which ${rounded(megabytesOf(pid, 'RssFile'))} MB are mapped files; at most ${rounded(megabytesOf(pid, 'VmHWM'))} MB`

    let child = launch()
    const clients = await Promise.all(times(4, open))
    await clients[0].deployWorkflow(workflowOf('30d'))
    const stalls = watchStalls([{ child }])
    await startRuns(clients, runs)
    const { usedBytes, budgetBytes } = (await clients[0].status()).nodes[0].vitals.memory
    const rows = [
      [
        `${rounded(runs)} sleeping runs: the estimate`,
        `${rounded(usedBytes / MIB)} of ${rounded(budgetBytes / MIB)} MiB`,
      ],
      ['resident memory', residentOf(child)],
      [
        'the heap after its last collection (and reserved), MiB',
        [...child.stdout.matchAll(HEAP_AFTER_COLLECTION)].at(-1)?.[1] ?? '-',
      ],
      ['the longest stall while they started', stalls()],
    ]
    await Promise.all(clients.map((client) => client.close()))
    await child.stop('SIGKILL')
    const began = performance.now()
    child = launch()
    const client = await open()
    const { running } = await client.getWorkflow('reminder')
    await client.close()
    if (running !== runs) throw new Error(`${running} of ${runs} runs are left after the restart`)
    return [...rows, ['a restart', `${rounded((performance.now() - began) / 1000)} s; resident: ${residentOf(child)}`]]
  } finally {
    await reaper.close()
  }
}

/** Lets runs sleep until the same moment in a cluster of three nodes, beside clients whose leases are short. */
export function timers({ waiters: size }) {
  const scene = async ({ servers, endpoints, clients, term }) => {
    const [admin] = clients
    const dueAt = Math.ceil(Date.now() + 5000 + size * LEAD_MS_PER_RUN)
    const tasks = { rest: { sleep: { until: new Date(dueAt).toISOString() } }, remind: { after: 'rest' } }
    await admin.deployWorkflow({ workflow: 'reminder', tasks })
    await startRuns(clients, size)
    const bystanders = await Promise.all(times(BYSTANDERS, () => connect({ endpoints, ttl: '2s' })))
    const grants = await Promise.all(bystanders.map((client, at) => client.lock(`bystander-${at}`).acquire()))
    const woken = async () => (await admin.backlog())[0]?.waiting ?? 0
    const firstTerm = await term()
    if ((await woken()) > 0) throw new Error('the runs were not all started before their timers fell due')
    await sleep(dueAt - Date.now())
    const stalls = watchStalls(servers.nodes)
    await eventually(async () => (await woken()) === size, PATIENCE_MS)
    const [seconds, longest] = [rounded((Date.now() - dueAt) / 1000), stalls()]
    const harm = `${(await term()) - firstTerm} elections; ${lostAmong(grants)} of ${BYSTANDERS} bystanders' locks lost`
    await Promise.all(bystanders.map((client) => client.close()))
    return [
      [`${rounded(size)} timers fall due together`, `${seconds} s; ${harm}`],
      ['the longest stall', longest],
    ]
  }
  return withCluster(scene, { nodeFlags: PROBE_FLAGS })
}
