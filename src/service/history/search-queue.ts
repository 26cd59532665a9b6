import { PetrelError } from '../../api/errors.js'
import { getOrAdd } from '../../base/collections.js'
import { FairQueue } from '../../base/fair-queue.js'

/** The searches that are waiting share about this much time. One that runs out answers with a cursor to continue from. */
const SEARCH_MS = 600
const MAX_SEARCHES_PER_ASKER = 64

/**
 * Runs searches one at a time, which bounds their memory and the threads that they can occupy. Askers take turns, and
 * each has a limit of its own, so that one token cannot keep the history from another.
 */
export class SearchQueue {
  private readonly queue = new FairQueue<() => Promise<void>>()
  private readonly askers = new Map<string, { searches: number }>()
  /** How many searches are waiting or running. */
  private searches = 0

  async run<Result>(askerId: string, search: (budgetMs: number) => Promise<Result>): Promise<Result> {
    const asker = getOrAdd(this.askers, askerId, () => ({ searches: 0 }))
    if (asker.searches >= MAX_SEARCHES_PER_ASKER)
      throw new PetrelError(
        'LIMIT',
        `the node has ${MAX_SEARCHES_PER_ASKER} history queries to answer for this token, so try again later`,
      )
    asker.searches++
    return new Promise((resolve, reject) => {
      this.queue.push(asker, async () => {
        await search(SEARCH_MS / this.searches).then(resolve, reject)
        if (--asker.searches === 0) this.askers.delete(askerId)
      })
      if (++this.searches === 1) void this.runAll()
    })
  }

  private async runAll(): Promise<void> {
    for (let next; (next = this.queue.shift()); this.searches--) await next()
  }
}
