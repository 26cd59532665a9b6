import type { Holdable, Protocol } from '../../../src/client/index.js'
import { holdAll, holdOnce } from './holding.js'
import { tokenModel } from './token-model.js'
import type { StepContext, Workload } from './workload.js'

const SLOTS = 3
const PROTOCOL: Protocol = { protocol: 'pool', places: { slots: SLOTS }, actions: { use: { hold: 'slots' } } }

async function withPool<T>(
  context: StepContext,
  work: (key: string, slot: Holdable) => Promise<T>,
): Promise<T | false> {
  const key = `pool-${context.epoch}`
  return (await context.caller.ensureSession(key, PROTOCOL)) && work(key, context.client.action(key, 'use'))
}

const useSlot = (context: StepContext): Promise<unknown> =>
  withPool(context, (key, slot) => holdOnce(context, key, slot))

export const pool: Workload = {
  model: tokenModel(SLOTS),
  // Each client runs two tasks, so that one lease has several grants and waits at once.
  tasks: [useSlot, useSlot],
  verify: (context) => withPool(context, (key, slot) => holdAll(context, key, slot, SLOTS)),
}
