// Makes random workflows that mix all constructs. A workflow starts children only of the levels below its own, and each
// level has its own locks, so no run can deadlock.
import { prepareWorkflow } from '#src/spec/workflow/read.js'

export const WORKFLOWS = ['top', 'middle', 'bottom']
export const SIGNALS = ['s0', 's1']
const KINDS = ['worker', 'worker', 'worker', 'worker', 'person', 'sleep', 'signal', 'child', 'child']

/** Returns the keys that say what one task does. `isItem` says that it runs for each element of a list. */
function randomBody(prng, level, name, isItem) {
  const maybe = (probability, keys) => (prng.chance(probability) ? keys : {})
  const child = WORKFLOWS[level + 1]
  const kind = prng.pick(KINDS.filter((one) => (one !== 'child' || child) && !(isItem && /person|signal/.test(one))))
  const uses = prng.pick([{ lock: 'leaf' }, { lock: { cel: 'input.lock' } }, { semaphore: 'few', permits: 2 }])
  const common = { ...maybe(0.3, { timeout: '3s' }), ...maybe(0.6, { retry: prng.whole(1, 2) }) }
  const repeat = maybe(isItem ? 0 : 0.25, {
    until: kind === 'child' ? `has(output.${name}.t0) && input.ok` : `output.${name}.ok`,
    every: 0,
    ...maybe(0.5, { every: '1s' }),
    ...(kind === 'child' || prng.chance(0.5) ? { maxRepeats: 3 } : {}),
  })
  if (kind === 'sleep') return { sleep: prng.pick(['2s', { cel: 'input.pause' }, { until: '1970-01-01T00:00:20Z' }]) }
  if (kind === 'signal') return { waitFor: prng.pick(SIGNALS), ...common, ...repeat }
  if (kind === 'child') return { run: child, ...common, ...repeat, ...maybe(0.2, { uses: { lock: `via-${level}` } }) }
  if (kind === 'person') return { user: 'clerk', ...common, ...repeat, ...maybe(0.2, { uses }) }
  return {
    ...common,
    ...repeat,
    ...maybe(0.25, { uses }),
    ...maybe(0.2, { transactional: true }),
    ...maybe(0.2, { recoverWithin: '2s' }),
    ...maybe(0.15, prng.pick([{ fair: { cel: 'input.lock' } }, { priority: 1 }])),
    ...maybe(isItem ? 0 : 0.2, prng.pick([{ reads: 'd' }, { writes: 'd' }])),
  }
}

/** Returns one ordinary task, with its alternate and the undo tasks of both. */
function randomGroup(prng, level, name, earlier) {
  const tasks = {}
  const isItem = prng.chance(0.25)
  const add = (name, mayUndo, mayReplace) => {
    const task = (tasks[name] = randomBody(prng, level, name, isItem))
    if (mayReplace && !task.sleep && prng.chance(0.25)) add((task.alternate = `${name}a`), mayUndo && !isItem, false)
    if (mayUndo && prng.chance(0.5)) add((task.undo = `${name}u`), false, true)
    return task
  }
  const task = add(name, true, true)
  if (isItem) Object.assign(task, { forEach: 'input.items', concurrency: prng.whole(1, 3) })
  if (earlier.length > 0 && prng.chance(0.7)) task.after = prng.some(earlier)
  if (task.after?.length > 1) task.join = prng.pick(['all', 'any', 'settled'])
  if (prng.chance(0.15)) task.when = 'input.flag'
  return tasks
}

/** Returns the definitions of two versions. The second replaces, adds or moves some of the first one's tasks. */
export function randomVersions(prng, level) {
  const workflow = WORKFLOWS[level]
  const names = ['t0', 't1', 't2', 't3', 't4'].slice(0, prng.whole(2, 5 - level))
  const groupAt = (at) => randomGroup(prng, level, names[at], names.slice(0, at))
  const rest = {
    ...(prng.chance(0.3) && { uses: { lock: prng.pick([workflow, { cel: `"${workflow}-" + input.lock` }]) } }),
    ...(prng.chance(0.2) && { retention: '4s' }),
  }
  const prepare = (groups) =>
    prepareWorkflow(JSON.stringify({ workflow, tasks: Object.assign({}, ...groups), ...rest }))
  for (let tries = 1; ; tries++) {
    const first = names.slice(0, -1).map((_, at) => groupAt(at))
    const second = names.map((_, at) => (first[at] && prng.chance(0.7) ? first[at] : groupAt(at)))
    if (prng.chance(0.5)) second.pop()
    try {
      return prng.shuffled([first, prng.shuffled(second)]).map(prepare)
    } catch (error) {
      // A few mixtures are not valid, such as a data object that is read and never written.
      if (error.code !== 'INVALID' || tries === 100) throw error
    }
  }
}

/** One input in five has a value that the expressions cannot use. */
export function randomInput(prng) {
  const items = Array.from({ length: prng.whole(0, 4) }, (_, at) => at)
  const input = { items, lock: prng.pick(['a', 'b']), pause: '1s', flag: prng.chance(0.7), ok: prng.chance(0.7) }
  if (prng.chance(0.2)) delete input[prng.pick(Object.keys(input))]
  return input
}
