import type { HistoryFiles } from '../../src/service/history/files.js'
import type { SimProcess } from './event-loop.js'

/** The folder of a simulated node's history. It outlives the node's processes. */
export class SimHistoryFolder {
  readonly files = new Map<string, Buffer>()
  writeMs = 1
  freeBytes = Infinity
  /** While this is set, every write is torn and then fails. */
  isFailing = false

  /** A write is torn until it completes, so a process that dies meanwhile leaves half of it behind. */
  openIn(process: SimProcess): HistoryFiles {
    const { files } = this
    return {
      list: () => Promise.resolve([...files.keys()]),
      read: (name) => Promise.resolve(files.get(name)),
      write: (name, offset, bytes) =>
        new Promise((resolve, reject) => {
          if (!process.alive) return
          const kept = Buffer.concat([files.get(name) ?? Buffer.alloc(0)], offset)
          files.set(name, Buffer.concat([kept, bytes.subarray(0, bytes.length >> 1)]))
          process.input(this.writeMs, () => {
            if (this.isFailing) return reject(new Error('simulated failure of the history disk'))
            files.set(name, Buffer.concat([kept, bytes]))
            resolve()
          })
        }),
      remove: (name) => Promise.resolve(void (process.alive && files.delete(name))),
      freeBytes: () => Promise.resolve(this.freeBytes),
    }
  }
}
