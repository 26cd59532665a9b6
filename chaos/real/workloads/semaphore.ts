import type { Holdable } from '../../../src/client/index.js'
import { holdAll, holdOnce } from './holding.js'
import { tokenModel } from './token-model.js'
import type { Turn, Workload } from './workload.js'

const PERMITS = 4
const COUNTS = [1, 1, 1, 2, PERMITS]

const keyOf = ({ era }: Turn): string => `semaphore-${era}`
const permits = (turn: Turn, count: number): Holdable => turn.client.semaphore(keyOf(turn), { permits: PERMITS, count })

export const semaphore: Workload = {
  model: tokenModel(PERMITS),
  tasks: [
    (turn) => {
      const count = COUNTS[Math.floor(turn.random() * COUNTS.length)] ?? 1
      return holdOnce(turn, keyOf(turn), permits(turn, count), { count })
    },
  ],
  audit: (turn) => holdAll(turn, keyOf(turn), permits(turn, 1), PERMITS),
}
