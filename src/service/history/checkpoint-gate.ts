import type { Disk, DiskWrite } from '../../replica/interfaces.js'
import type { HistoryStore } from './store.js'

/** A checkpoint waits at most this long for the history, because appends wait behind a checkpoint. */
const MAX_WAIT_MS = 1000

export const CHECKPOINT_WENT_AHEAD = "the history's disk is slow, so checkpoints go ahead without waiting for it"

/**
 * Wraps a disk so that the history is saved before each checkpoint and each installed snapshot. After either, a restart
 * no longer applies the earlier entries, and so could not make their records again. If the history's disk is stuck, the
 * checkpoint goes ahead. A crash before the history has caught up then leaves a gap, which the next start notices.
 */
export function saveHistoryFirst(disk: Disk, history: HistoryStore | undefined): Disk {
  if (!history) return disk
  /** Set while a write waits. Later calls wait behind it, since a disk takes its calls in order. */
  let waiting: Promise<void> | undefined
  let isStuck = false
  const mustWait = ({ checkpoint, install }: DiskWrite): boolean =>
    history.savedIndex < ((checkpoint?.at ?? install)?.index ?? 0) && !isStuck
  const inOrder = <Result>(call: () => Promise<Result>): Promise<Result> => (waiting ? waiting.then(call) : call())
  const save = (): Promise<void> =>
    new Promise((resolve) => {
      const cancel = history.options.clock.after(MAX_WAIT_MS, () => {
        isStuck = true
        history.options.logger.warn({}, CHECKPOINT_WENT_AHEAD)
        resolve()
      })
      void history.flush().then(() => {
        isStuck = false
        cancel()
        resolve()
      })
    })
  return {
    write(write) {
      if (!mustWait(write)) return inOrder(() => disk.write(write))
      return (waiting = save()).then(() => {
        waiting = undefined
        return disk.write(write)
      })
    },
    writeNow: (write) => !waiting && !mustWait(write) && disk.writeNow(write),
    stage: (records, fresh) => inOrder(() => disk.stage(records, fresh)),
    openSnapshot: () => inOrder(() => disk.openSnapshot()),
    compact: () => inOrder(() => disk.compact()),
  }
}
