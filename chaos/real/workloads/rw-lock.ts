import { holdAll, holdOnce } from './holding.js'
import { tokenModel } from './token-model.js'
import type { StepContext, Workload } from './workload.js'

/**
 * In the model a reader takes one token and a writer takes all of them. There are more tokens than there can be
 * readers.
 */
export const WRITER = { count: 1000 }
const WRITE_SHARE = 0.25

const keyOf = ({ epoch }: StepContext): string => `rw-lock-${epoch}`

export const rwLock: Workload = {
  model: tokenModel(WRITER.count),
  tasks: [
    (context) => {
      const key = keyOf(context)
      const { read, write } = context.client.rwLock(key)
      return context.random() < WRITE_SHARE ? holdOnce(context, key, write, WRITER) : holdOnce(context, key, read)
    },
  ],
  verify: (context) => holdAll(context, keyOf(context), context.client.rwLock(keyOf(context)).write, 1, WRITER),
}
