// Clients publish to a group and serve it in turn. Each message must be committed exactly once, and in order.
import { setTimeout as sleep } from 'node:timers/promises'
import type { HandlerContext } from '../../../src/client/index.js'
import { atMoment, type Model } from '../../history/linearizability.js'
import type { Fields } from '../../history/operation.js'
import { type Counter, counterModel } from './counters.js'
import type { StepContext, Workload } from './workload.js'

const MAX_SERVING_MS = 1500
/**
 * Publishers pause so that a single primary can keep up with all of them, and little is left for the final
 * verification.
 */
const PUBLISHING_REST_MS = 150
const POLL_MS = 20
/** The number of attempts is so high that no series of faults parks a message. */
const ATTEMPTS = 1000
/** The groups of successive epochs take these values of `prefetch` in turn. */
const PREFETCHES = [16, 1]

interface Tally {
  handled: number
  lastId: number
  outOfOrder: number
}

const INITIAL: Tally = { handled: 0, lastId: 0, outOfOrder: 0 }

/**
 * Each message is pending, parked or counted in the state, and moves between these atomically. The sum of the three
 * therefore behaves as a counter of the published messages.
 */
const model: Model<Counter> = {
  ...counterModel,
  steps: (operations) => [
    ...counterModel.steps(operations),
    ...operations
      .filter(({ output }) => output.outOfOrder)
      .map((read) =>
        atMoment<Counter>(
          read.return,
          read,
          () => `${read.output.outOfOrder} messages were committed out of order, or twice`,
        ),
      ),
  ],
}

function handle({ message: { id }, state }: HandlerContext<Tally>): Tally {
  return { handled: state.handled + 1, lastId: id, outOfOrder: state.outOfOrder + Number(id <= state.lastId) }
}

async function groupOf({ client, caller, epoch }: StepContext): Promise<string | undefined> {
  const group = `group-${epoch}`
  const prefetch = PREFETCHES[epoch % PREFETCHES.length]
  const create = () =>
    client.createGroup({ group, topics: [group], attempts: ATTEMPTS, prefetch, standby: { secondary: 'hot' } })
  return (await caller.ensure(group, create)) ? group : undefined
}

async function publish(context: StepContext): Promise<void> {
  const key = await groupOf(context)
  if (key)
    await context.caller.call(key, 'add', {}, async () => ({ fence: (await context.client.publish(key, null)).id }))
  await sleep(PUBLISHING_REST_MS)
}

async function serve(
  context: StepContext,
  whileServing: () => Promise<unknown> = () => sleep(context.random() * MAX_SERVING_MS),
): Promise<void> {
  const { client, caller, random } = context
  const key = await groupOf(context)
  if (!key) return
  const site = random() < 0.3 ? 'dr' : 'main'
  await caller.call(key, 'serve', { site }, async () => {
    const instance = await client.joinGroup(key, { site, initial: INITIAL, handle, leaveOnSigterm: false })
    await whileServing()
    await instance.leave()
    return {}
  })
}

async function read(context: StepContext): Promise<Fields | undefined> {
  const key = await groupOf(context)
  if (!key) return undefined
  return context.caller.call(key, 'read', {}, async () => {
    const { slots, pending, parked } = await context.client.getGroup<Tally | null>(key)
    const { handled, outOfOrder } = slots[0]?.state ?? INITIAL
    return { value: handled + pending + parked, pending, outOfOrder }
  })
}

async function drain(context: StepContext): Promise<boolean> {
  if ((await read(context))?.pending === 0) return true
  await serve(context, async () => {
    while ((await read(context))?.pending) await sleep(POLL_MS)
  })
  return false
}

export const group: Workload = { model, tasks: [publish, serve, read], verify: drain }
