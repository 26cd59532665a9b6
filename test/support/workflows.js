import { setUpCluster } from './messaging.js'

/** A promise that the test resolves. */
export function gate() {
  let open
  return Object.assign(new Promise((resolve) => (open = resolve)), { open })
}

export const never = () => new Promise(() => undefined)
export const untilAborted = ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve))

/** A simulated cluster with the workflow `w`. Each worker has a process of its own, and a lease of 2 s. */
export async function setUpWorkflow(tasks, rest) {
  const parts = await setUpCluster()
  const { cluster, call, process, admin } = parts
  await call(admin.deployWorkflow({ workflow: 'w', tasks, ...rest }))
  async function worker(handlers, { node, token, ttl = 2000, ...options } = {}) {
    const own = await process(node, { ttl, token })
    const errors = []
    const started = await call(own.client.work(handlers, { onError: (error) => errors.push(error), ...options }))
    return { ...own, errors, stop: () => started.stop(), signal: started.signal }
  }
  const view = (id = 'r') => call(admin.getRun(id))
  return {
    ...parts,
    worker,
    view,
    start: (input, id = 'r') => call(admin.startRun('w', { id, input })),
    sleep: (ms) => cluster.eventLoop.sleep(ms),
    story: async (task, id) => (await view(id)).history.flatMap((event) => (event.task === task ? event.type : [])),
    states: async (id) =>
      Object.fromEntries(Object.entries((await view(id)).tasks).map(([name, { state }]) => [name, state])),
  }
}

/** A store with two-phase commit, as a handler. `hooks` run after each step has had its effect. */
export function ledger() {
  const states = new Map()
  const step = (name, to, hooks) => async (context) => {
    await hooks[`before ${name}`]?.(context)
    const before = states.get(context.attempt)
    const fits = to === 'prepared' || before === 'prepared' || before === to
    if (fits || to === 'committed' || before) states.set(context.attempt, fits ? to : `${before}, and then ${to}`)
    await hooks[name]?.(context)
    return context.attempt
  }
  return {
    states,
    handler: (hooks = {}) => ({
      prepare: step('prepare', 'prepared', hooks),
      commit: step('commit', 'committed', hooks),
      rollback: step('rollback', 'rolled back', hooks),
    }),
  }
}
