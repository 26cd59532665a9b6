import { holdAll, holdOnce } from './holding.js'
import { tokenModel } from './token-model.js'
import type { Turn, Workload } from './workload.js'

/**
 * In the model a reader takes one token and a writer takes all of them. There are more tokens than there can be
 * readers.
 */
export const WRITER = { count: 1000 }
const WRITE_SHARE = 0.25

const keyOf = ({ era }: Turn): string => `rw-lock-${era}`

export const rwLock: Workload = {
  model: tokenModel(WRITER.count),
  tasks: [
    (turn) => {
      const key = keyOf(turn)
      const { read, write } = turn.client.rwLock(key)
      return turn.random() < WRITE_SHARE ? holdOnce(turn, key, write, WRITER) : holdOnce(turn, key, read)
    },
  ],
  audit: (turn) => holdAll(turn, keyOf(turn), turn.client.rwLock(keyOf(turn)).write, 1, WRITER),
}
