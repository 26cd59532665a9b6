import { getOrAdd } from './collections.js'
import { Fifo } from './fifo.js'

/** A queue in which sources take turns, so that one source with many items does not delay the others. */
export class FairQueue<T> {
  private readonly bySource = new Map<object, Fifo<T>>()
  /** The sources that have items, in the order in which they will be served. */
  private readonly sources = new Fifo<object>()

  push(source: object, item: T): void {
    if (!this.bySource.has(source)) this.sources.push(source)
    getOrAdd(this.bySource, source, () => new Fifo<T>()).push(item)
  }

  /** Removes and returns the oldest item of the source whose turn it is. */
  shift(): T | undefined {
    const source = this.sources.shift()
    const items = source && this.bySource.get(source)
    if (!source || !items) return undefined
    if (items.size > 1) this.sources.push(source)
    else this.bySource.delete(source)
    return items.shift()
  }
}
