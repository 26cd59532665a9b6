// Measures what reads cost: paging through long lists, and a claim on a worklist that many clients watch.
import { setTimeout as sleep } from 'node:timers/promises'
import { Command } from 'commander'
import { connect } from 'petrel'
import { ProcessCluster } from '#chaos/process/cluster.js'
import { Machine } from '#src/machine/machine.js'
import { listingOf } from '#src/service/reading/listings.js'
import { pageBounds, readPage } from '#src/service/reading/pages.js'
import { cpuSecondsOf, hardware, median, printTable, rounded, sum, times } from './support/figures.js'
import { someOf } from './support/options.js'

const BATCH = 1000
const WORKLIST = { items: 500, watchers: 20, claims: 500 }
const STILL = { now: () => 0 }

const { parts, size } = new Command('reads')
  .addOption(someOf('--parts', ['pages', 'worklist']))
  .option('--size <count>', 'the items of the longer list, which is compared with a tenth of it', Number, 1_000_000)
  .parse()
  .opts()

const cpuMs = () => sum(Object.values(process.cpuUsage())) / 1000

/** Each client asks for a batch of locks. With one name they queue, and with many they each hold one. */
function machineWith(count, nameOf) {
  const machine = new Machine()
  for (let at = 0; at < count; at += BATCH) {
    const client = `client-${at}`
    const { lease } = machine.apply(0, [{ type: 'open', ttl: 3_600_000, tag: 0, client }]).at(-1).event
    const operations = times(BATCH, (offset) => {
      return { type: 'request', mode: 'wait', targets: [{ recipe: 'lock', name: nameOf(at + offset), action: 'lock' }] }
    })
    machine.apply(0, [{ type: 'batch', client, lease, seq: 0, ack: 0, operations }])
    machine.store.takeChanges()
  }
  return machine
}

/** Reads a whole list, and measures the processor time of each page in milliseconds. */
function readAll(machine, of) {
  const pages = []
  for (let after = []; after;) {
    const began = cpuMs()
    after = readPage(listingOf(machine, { kind: 'admin' }, { of, compact: true }), after, pageBounds(STILL)).rest
    pages.push(cpuMs() - began)
  }
  return pages
}

function measurePages() {
  const rows = [['list', 'items', 'µs an item', 'median page, ms', 'µs an item that a filter leaves out']]
  for (const [type, nameOf, filter] of [
    ['sessions', (at) => `job-${(at * 7919) % size}`, { contains: 'nothing' }],
    ['waits', () => 'one', { label: 'nobody' }],
  ]) {
    for (const count of [size / 10, size]) {
      const machine = machineWith(count, nameOf)
      const [all, none] = [readAll(machine, { type }), readAll(machine, { type, ...filter })]
      const figures = [count, (1000 * sum(all)) / count, median(all), (1000 * sum(none)) / count]
      rows.push([type, ...figures.map(rounded)])
    }
  }
  printTable(rows)
}

async function measureWorklist() {
  const cluster = await ProcessCluster.start()
  const clients = await Promise.all(
    times(WORKLIST.watchers + 1, () => connect({ endpoints: cluster.endpoints, maxStall: 0 })),
  )
  try {
    const [client, ...watchers] = clients
    await client.deployWorkflow({ workflow: 'w', tasks: { review: { user: 'nurse' } } })
    await Promise.all(times(WORKLIST.items, (at) => client.startRun('w', { id: `r${at}` })))
    const nodeSeconds = () => sum([...cluster.children.values()].map((child) => cpuSecondsOf(child.process.pid)))
    async function msPerChange() {
      const began = nodeSeconds()
      for (let at = 0; at < WORKLIST.claims; at++) {
        const item = client.workItem(`r${at % WORKLIST.items}`, 'review', 'ann')
        await item.claim()
        await item.unclaim()
      }
      return (1000 * (nodeSeconds() - began)) / (2 * WORKLIST.claims)
    }
    // The first round warms the nodes up.
    await msPerChange()
    const alone = await msPerChange()
    for (const watcher of watchers) watcher.watchWorklist('nurse', () => undefined)
    await sleep(1000)
    const watched = await msPerChange()
    printTable([
      ['watchers', "the nodes' processor time for a claim, ms", 'ratio'],
      ['0', rounded(alone), '1'],
      [`${WORKLIST.watchers}`, rounded(watched), rounded(watched / alone)],
    ])
  } finally {
    await Promise.all(clients.map((client) => client.close()))
    await cluster.destroy()
  }
}

console.log(hardware())
if (parts.includes('pages')) measurePages()
if (parts.includes('worklist')) await measureWorklist()
