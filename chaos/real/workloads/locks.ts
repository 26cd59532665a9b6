import { holdAll, holdOnce } from './holding.js'
import { tokenModel } from './token-model.js'
import type { Workload } from './workload.js'

const keysOf = (epoch: number): [string, string] => [`lock-${epoch}a`, `lock-${epoch}b`]

export const locks: Workload = {
  model: tokenModel(1),
  tasks: [
    (context) => {
      const key = keysOf(context.epoch)[context.random() < 0.5 ? 0 : 1]
      return holdOnce(context, key, context.client.lock(key))
    },
  ],
  async verify(context) {
    const free = await Promise.all(
      keysOf(context.epoch).map((key) => holdAll(context, key, context.client.lock(key), 1)),
    )
    return free.every(Boolean)
  },
}
