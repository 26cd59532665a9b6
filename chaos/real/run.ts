import { setMaxListeners } from 'node:events'
import { join } from 'node:path'
import { assertDefined } from '../../src/base/assert.js'
import { buildFaultyDisk } from '../process/faulty-disk.js'
import { Reaper } from '../process/reaper.js'
import { MIN_GRANTS } from './check-history.js'
import { FaultInstance } from './fault-instance.js'
import { FAULTS, needsFaultyDisk } from './faults.js'
import { commandFor } from './options.js'
import { pythonWorkloadsAmong } from './python.js'
import { HISTORY_FILE, Recorder } from './recorder.js'
import type { RunOptions } from './run-options.js'
import { schedule } from './schedule.js'
import { Testbed } from './testbed.js'
import { Waits } from './waits.js'

const PROGRESS_EVERY_MS = 5000
/**
 * Progress requires this many new grants for each client. That is more than can have been decided, but not yet
 * reported, when a fault ends.
 */
const PROGRESS_GRANTS_PER_CLIENT = 6
/** Each Python client must get this many new grants in each workload at the end. One may be from before the fault. */
const LAST_PYTHON_GRANTS = 2

/** A run ends only when its deadline has passed and every fault in `missing` has been injected. */
interface EndCondition {
  deadline: number
  missing: Set<string>
}

/** Runs the cluster under faults, and leaves the history and the logs in `folder`. */
export async function run(
  options: RunOptions,
  folder: string,
  stop: AbortSignal,
  say: (line: string) => void,
): Promise<void> {
  const { seed, nodes, clients, pythonClients, faults, workloads } = options
  const recorder = new Recorder(join(folder, HISTORY_FILE))
  const command = commandFor(options)
  recorder.record({ type: 'run', version: 1, seed, nodes, clients, pythonClients, faults, workloads, command })
  const over = new AbortController()
  const signal = AbortSignal.any([stop, recorder.failed, over.signal])
  setMaxListeners(0, signal)
  const reaper = new Reaper()
  const diskLibrary = faults.some(needsFaultyDisk) ? buildFaultyDisk(reaper.folder) : undefined
  const testbed = new Testbed({ reaper, recorder, folder, diskLibrary, waits: new Waits(recorder, signal) })
  const endCondition: EndCondition = { deadline: Infinity, missing: new Set(faults) }
  const ticker = setInterval(() => say(progressOf(testbed, endCondition)), PROGRESS_EVERY_MS)
  let finished = false
  try {
    await testbed.start(options)
    await injectFaults(testbed, options, endCondition)
    say('The faults are over. Waiting for the clients to finish and the nodes to agree.')
    await testbed.finish()
    finished = true
  } catch (error) {
    if (!signal.aborted) throw error
  } finally {
    over.abort()
    clearInterval(ticker)
    await testbed.close()
    recorder.end(finished)
  }
}

/**
 * Injects rounds of faults until the time is up and every fault has occurred. The cluster must recover after each
 * round.
 */
async function injectFaults(testbed: Testbed, options: RunOptions, endCondition: EndCondition): Promise<void> {
  const { seed, faults, duration, workloads } = options
  const { recorder, waits } = testbed.context
  const usualGrants = PROGRESS_GRANTS_PER_CLIENT * testbed.clients.length
  const progress = (when: string, among = workloads, grants = usualGrants, client?: string) => {
    const goal = recorder.grantsIn(among, client) + grants
    const failure = `${when}, ${among.join(', ')} made no progress${client ? ` at ${client}` : ''}`
    return waits.until(() => recorder.grantsIn(among, client) >= goal, failure)
  }
  await progress('before any fault')
  endCondition.deadline = recorder.now() + duration
  const { deadline, missing } = endCondition
  for (const round of schedule(seed, faults)) {
    await waits.sleep(round.pauseMs)
    if (recorder.now() >= deadline && missing.size === 0) break
    await Promise.all(
      round.faults.map(async (plan) => {
        await waits.sleep(plan.lagMs)
        await assertDefined(FAULTS.get(plan.name), `the fault ${plan.name}`).inject(new FaultInstance(testbed, plan))
        missing.delete(plan.name)
      }),
    )
    await progress(`after ${round.faults.map(({ name }) => name).join(' and ') || 'a calm'}`)
    await testbed.compareStates()
    for (const { disk } of testbed.nodePool.all) disk?.forgetDeletedFiles()
  }
  const atEnd = 'after the last fault'
  await Promise.all([
    ...workloads.map((workload) => progress(atEnd, [workload], MIN_GRANTS)),
    ...testbed.pythonClients.flatMap(({ name }) =>
      pythonWorkloadsAmong(workloads).map((workload) => progress(atEnd, [workload], LAST_PYTHON_GRANTS, name)),
    ),
  ])
}

function progressOf({ context: { recorder }, leader }: Testbed, { deadline, missing }: EndCondition): string {
  const { calls, ok, faults } = recorder.totals
  const seconds = `${Math.round(recorder.now() / 1000)} s`.padStart(7)
  const leading = leader ? `${leader.name} leads in term ${leader.leadsIn}` : 'no leader'
  const overdue = recorder.now() >= deadline && missing.size > 0
  const remaining = overdue ? `; past --duration, with ${missing.size} of the faults still to come` : ''
  return `${seconds}  ${calls} calls, ${ok} succeeded; ${faults} faults; ${leading}${remaining}`
}
