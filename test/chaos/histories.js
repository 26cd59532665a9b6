import { seededRandom } from '#chaos/random.js'

/** A call that succeeded, unless `rest` says otherwise. */
export const op = (workload, f, call, returned, output = {}, rest = {}) => ({
  ...{ process: 'c1.1', workload, key: workload, f, input: {}, call, return: returned, status: 'ok', output },
  ...rest,
})

export const IN_DOUBT = { status: 'unknown', error: 'OUTCOME_UNKNOWN' }
export const failed = (error) => ({ status: 'fail', error })

/**
 * What a correct counter and a correct pool of three might show, each on a single key. One call takes effect each
 * millisecond, somewhere within a span that overlaps a dozen others. One in twenty is in doubt, and may not have.
 */
export function correctHistory(seed, length) {
  const random = seededRandom(seed)
  const operations = []
  let [count, fence, holders] = [0, 0, []]
  for (let now = 0; operations.length < length; now++) {
    const [call, returned] = [now - 12 * random(), now + (random() < 0.001 ? 2000 : 12) * random()]
    const doubtful = random() < 0.05
    const applied = !doubtful || random() < 0.5
    const record = (workload, f, output, input = {}) =>
      operations.push(
        doubtful
          ? op(workload, f, call, Infinity, {}, { input, status: 'unknown' })
          : op(workload, f, call, returned, output, { input }),
      )
    holders = holders.filter(({ expires }) => expires > now)
    const choice = random()
    const releasable = holders.find(({ heardAt }) => heardAt < call)
    if (choice < 0.25) record('counters', 'read', { value: count })
    else if (choice < 0.5) {
      if (applied) count++
      record('counters', 'add', { fence: ++fence })
    } else if (releasable) {
      Object.assign(releasable, applied ? { expires: now } : { heardAt: Infinity })
      record('pool', 'release', { released: true }, { fence: releasable.fence })
    } else if (holders.length === 3) record('pool', 'try', { refused: true })
    else {
      if (applied) holders.push({ fence: ++fence, heardAt: doubtful ? Infinity : returned, expires: now + 40 })
      record('pool', 'acquire', { fence, until: now + 36 })
    }
  }
  return operations
}
