// Turns history on and off in one running cluster, so that both rates see the same machine and the same compiled code.
import { mkdtemp, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect } from 'petrel'
import { Child, PETREL } from '#chaos/process/child.js'
import { ProcessCluster } from '#chaos/process/cluster.js'
import { cpuSecondsOf, printTable, rounded, sum, times } from '../support/figures.js'
import { keepBusy } from '../support/loop.js'

const WARM_MS = 10_000
/** The windows must not keep step with the history's timer, or every write would fall into a window of the same kind. */
const WINDOW_MS = 730

export async function measureCost(rounds) {
  const folder = await mkdtemp(join(tmpdir(), 'petrel-bench-'))
  const { nodes, endpoints } = await ProcessCluster.found(folder, 3)
  const [node, main] = PETREL
  const preload = ['--import', new URL('switch.js', import.meta.url).href]
  const children = nodes.map(({ configFile }) => new Child([node, ...preload, main, 'serve', '--config', configFile]))
  try {
    await Promise.all(children.map((child) => child.prints(/"serving"/)))
    const pids = await Promise.all(
      nodes.map(async ({ name }) => Number(await readFile(join(folder, name, 'pid'), 'utf8'))),
    )
    const client = await connect({ endpoints })
    let serial = 0
    const rows = [['load', 'locks a second, off', 'on', 'on / off', "nodes' CPU per lock, on / off"]]
    for (const [load, count, nameOf] of [
      ['1 caller', 1, (at) => `own-${at}`],
      ['256 callers, a lock each', 256, (at) => `own-${at}`],
      ['256 callers, a new name each time', 256, () => `order-${serial++}`],
    ]) {
      const steps = times(count, (at) => () => client.lock(nameOf(at)).run(() => {}))
      rows.push([load, ...(await compare(steps, pids, rounds))])
    }
    await client.close()
    printTable(rows)
  } finally {
    await Promise.all(children.map((child) => child.stop('SIGKILL')))
    await rm(folder, { recursive: true })
  }
}

async function compare(steps, pids, rounds) {
  let locks = 0
  const stop = keepBusy(steps, () => locks++)
  const read = () => [locks, performance.now() / 1000, sum(pids.map(cpuSecondsOf))]
  const [on, off] = times(2, () => [0, 0, 0])
  await sleep(WARM_MS)
  for (const totals of times(rounds, () => [on, off]).flat()) {
    const before = read()
    await sleep(WINDOW_MS)
    read().forEach((value, at) => (totals[at] += value - before[at]))
    for (const pid of pids) process.kill(pid, 'SIGUSR2')
  }
  await stop()
  const rateOf = ([count, seconds]) => count / seconds
  const cpuOf = ([count, , cpuSeconds]) => cpuSeconds / count
  return [rateOf(off), rateOf(on), rateOf(on) / rateOf(off), cpuOf(on) / cpuOf(off)].map(rounded)
}
