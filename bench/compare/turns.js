// Lets systems take turns at a workload while all of them stay running, so that a slow minute affects them alike.
import { once } from 'node:events'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Reaper } from '#chaos/process/reaper.js'
import { cpuSecondsOf, rounded, sum } from '../support/figures.js'
import { labelOf, SYSTEMS } from './systems.js'

/** The systems count as idle once together they use at most this share of a core, which leaves room for heartbeats. */
const IDLE_CORES = 0.25
const IDLE_SAMPLE_MS = 200
/** A system that is never idle delays a turn by no more than this. Its use of the processor is then in the results. */
const IDLE_LIMIT_MS = 2000
const CALL_LIMIT_MS = 120_000

/** One system's servers, and the process that drives them. Once that process has failed, a call resolves to nothing. */
class Contender {
  pids = []
  failed = false

  constructor(name, reaper, { nodeFlags, ...options }) {
    this.name = name
    this.options = { ...options, nodeFlags: name === 'petrel' ? nodeFlags : [] }
    const { wrapper = [] } = SYSTEMS[name]
    const command = [...wrapper, process.execPath, ...this.options.nodeFlags, join(import.meta.dirname, 'driver.js')]
    this.child = reaper.spawn([...command, name, JSON.stringify(this.options)], {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
      // JSON would turn the infinite cost of a turn in which nothing finished into null.
      serialization: 'advanced',
    })
  }

  async call(method, entry, warmSeconds = 0) {
    if (this.failed) return undefined
    // A driver that has died cannot be sent to, and its exit is reported below.
    this.child.process.send({ method, entry, warmSeconds }, () => undefined)
    const limit = setTimeout(() => this.child.process.kill('SIGKILL'), CALL_LIMIT_MS + 1000 * warmSeconds)
    const [reply] = await Promise.race([once(this.child.process, 'message'), this.child.exited.then(() => [])])
    clearTimeout(limit)
    this.failed = reply === undefined
    this.pids = reply?.pids ?? []
    if (this.failed) console.log(`${this.name} failed or hung in ${entry?.workload ?? method}, and is left out`)
    return reply?.result
  }

  cpuSeconds() {
    // When a driver dies its servers go too, and the next call reports that.
    return this.child.process.connected ? sum(this.pids.map(cpuSecondsOf)) : 0
  }
}

/** Runs `work`, and also resolves with how many cores the contenders used meanwhile. */
async function coresDuring(contenders, work) {
  const read = () => [sum(contenders.map((one) => one.cpuSeconds())), performance.now() / 1000]
  const before = read()
  const result = await work()
  const [cpu, elapsed] = read().map((value, at) => value - before[at])
  return { result, cores: Math.max(0, cpu / elapsed) }
}

/** Waits for what the last turn has left behind, such as compactions and garbage collections. */
async function untilIdle(contenders) {
  for (let waited = 0; waited < IDLE_LIMIT_MS; waited += IDLE_SAMPLE_MS) {
    if ((await coresDuring(contenders, () => sleep(IDLE_SAMPLE_MS))).cores <= IDLE_CORES) return
  }
}

async function takeTurn(contenders, entry) {
  const own = contenders.find(({ name }) => name === entry.system)
  const others = contenders.filter((one) => one !== own)
  await untilIdle(contenders)
  const { result, cores } = await coresDuring(others, () => own.call('measure', entry))
  return result && { ...result, othersCores: cores }
}

/** Starts the systems afresh, warms them up, and adds their samples to `samples`. Resolves with whether one failed. */
export async function runContest(figures, { turns, warm, ...options }, samples) {
  const all = figures.flatMap(({ entries }) => entries)
  if (all.length === 0) return false
  const reaper = new Reaper()
  const contenders = [...new Set(all.map(({ system }) => system))].map((name) => new Contender(name, reaper, options))
  for (const contender of contenders) await contender.call('start')
  for (const entry of all) {
    const seconds = entry.warmSeconds === 0 ? 0 : (warm ?? entry.warmSeconds ?? SYSTEMS[entry.system].warmSeconds)
    if (seconds === 0) continue
    console.error(`warming up ${entry.system} with ${entry.workload} for ${seconds} s`)
    await contenders.find(({ name }) => name === entry.system).call('warmUp', entry, seconds)
  }
  for (const { figure, entries } of figures) {
    for (let turn = 0; turn < turns; turn++) {
      const due = entries.filter(({ maxTurns = Infinity }) => turn < maxTurns)
      // Every other turn is in reverse order, so that a machine that speeds up or slows down favours no system.
      for (const entry of turn % 2 === 0 ? due : due.toReversed()) {
        const sample = await takeTurn(contenders, entry)
        if (!sample) continue
        console.error(`${figure}, turn ${turn + 1}: ${labelOf(entry)} (${entry.system}): ${rounded(sample.value)}`)
        samples.set(entry, [...(samples.get(entry) ?? []), sample])
      }
    }
  }
  for (const contender of contenders) {
    await contender.call('stop')
    await contender.child.exited
  }
  await reaper.close()
  return contenders.some(({ failed }) => failed)
}
