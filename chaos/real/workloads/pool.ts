import type { Holdable, Protocol } from '../../../src/client/index.js'
import { holdAll, holdOnce } from './holding.js'
import { tokenModel } from './token-model.js'
import type { Turn, Workload } from './workload.js'

const SLOTS = 3
const PROTOCOL: Protocol = { protocol: 'pool', places: { slots: SLOTS }, actions: { use: { hold: 'slots' } } }

async function withPool<T>(turn: Turn, work: (key: string, slot: Holdable) => Promise<T>): Promise<T | false> {
  const key = `pool-${turn.era}`
  return (await turn.caller.ensureSession(key, PROTOCOL)) && work(key, turn.client.action(key, 'use'))
}

const useSlot = (turn: Turn): Promise<unknown> => withPool(turn, (key, slot) => holdOnce(turn, key, slot))

export const pool: Workload = {
  model: tokenModel(SLOTS),
  // Each client runs two tasks, so that one lease has several grants and waits at once.
  tasks: [useSlot, useSlot],
  audit: (turn) => withPool(turn, (key, slot) => holdAll(turn, key, slot, SLOTS)),
}
