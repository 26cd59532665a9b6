import { holdAll, holdOnce } from './holding.js'
import { tokenModel } from './token-model.js'
import type { Workload } from './workload.js'

const keysOf = (era: number): [string, string] => [`lock-${era}a`, `lock-${era}b`]

export const locks: Workload = {
  model: tokenModel(1),
  tasks: [
    (turn) => {
      const key = keysOf(turn.era)[turn.random() < 0.5 ? 0 : 1]
      return holdOnce(turn, key, turn.client.lock(key))
    },
  ],
  async audit(turn) {
    const free = await Promise.all(keysOf(turn.era).map((key) => holdAll(turn, key, turn.client.lock(key), 1)))
    return free.every(Boolean)
  },
}
