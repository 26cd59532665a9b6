import type { Holdable } from '../../../src/client/index.js'
import { holdAll, holdOnce } from './holding.js'
import { tokenModel } from './token-model.js'
import type { StepContext, Workload } from './workload.js'

const PERMITS = 4
const COUNTS = [1, 1, 1, 2, PERMITS]

const keyOf = ({ epoch }: StepContext): string => `semaphore-${epoch}`
const permits = (context: StepContext, count: number): Holdable =>
  context.client.semaphore(keyOf(context), { permits: PERMITS, count })

export const semaphore: Workload = {
  model: tokenModel(PERMITS),
  tasks: [
    (context) => {
      const count = COUNTS[Math.floor(context.random() * COUNTS.length)] ?? 1
      return holdOnce(context, keyOf(context), permits(context, count), { count })
    },
  ],
  verify: (context) => holdAll(context, keyOf(context), permits(context, 1), PERMITS),
}
