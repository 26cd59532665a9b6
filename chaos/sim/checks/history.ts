import type { Activity } from '../../../src/api/history.js'
import { IGNORES_CHANGES } from '../../../src/machine/change-feed.js'
import type { StoredRecord } from '../../../src/service/history/block.js'
import { CHECKPOINT_WENT_AHEAD } from '../../../src/service/history/checkpoint-gate.js'
import type { Findings } from '../../../src/service/history/findings.js'
import { searchHistory } from '../../../src/service/history/search.js'
import type { SimCluster } from '../cluster.js'
import type { SimNode } from '../node.js'
import { check } from '../violation.js'

/** The date is left out, because each node estimates its own while the cluster has no calendar. */
const textOf = (record: Activity, index: number): string =>
  JSON.stringify([index, Object.entries({ ...record, at: null, index: null, ordinal: null }).sort()])

/** Checks that the records tell what the clients saw, and that each node has every record exactly once or admits a gap. */
export class HistoryChecks {
  private readonly expected: { index: number; text: string }[] = []
  private readonly grantedFences = new Set<number | null>()
  private readonly heldFences = new Set<number | null>()
  private readonly problems: string[] = []

  constructor(private readonly cluster: SimCluster) {
    cluster.reference.store.feed.subscribe({ ...IGNORES_CHANGES, activity: (record) => this.note(record) })
  }

  /** `fences` are those that clients have been given. */
  async checkEnd(fences: Iterable<number>): Promise<void> {
    const { reference, nodes } = this.cluster
    for (const fence of fences)
      if (!this.grantedFences.has(fence)) this.problems.push(`a client had fence ${fence}, which has no record`)
    const holders = reference.views.list().flatMap(({ name }) => reference.views.describe(name).holders)
    for (const fence of this.heldFences)
      if (!holders.some((holder) => holder.fence === fence)) this.problems.push(`fence ${fence} ended without a record`)
    check(this.problems.length === 0, 'history tells what happened', () => this.problems.join('; '))
    for (const node of nodes) if (node.up) await this.checkNode(node)
  }

  private note(record: Activity): void {
    const { type, fence, outcome } = record
    const index = this.cluster.committed + 1
    this.expected.push({ index, text: textOf(record, index) })
    if (type === 'released' && !this.heldFences.delete(fence)) this.problems.push(`fence ${fence} was released unheld`)
    if (type !== 'granted') return
    if (this.heldFences.has(fence)) this.problems.push(`fence ${fence} was granted while it was held`)
    this.grantedFences.add(fence)
    if (outcome === null) this.heldFences.add(fence)
  }

  private async checkNode(node: SimNode): Promise<void> {
    const { applied } = node.replica
    const { records, gaps } = await this.cluster.await(readAll(node, applied))
    const mayHaveLost = node.log.includes(CHECKPOINT_WENT_AHEAD)
    const unexcused = gaps.find(({ reason }) => reason !== 'snapshot' && reason !== 'trimmed' && !mayHaveLost)
    check(!unexcused, 'history outlives a crash', () => `${node.name} has the gap ${JSON.stringify(unexcused)}`)
    const isKept = ({ index }: { index: number }): boolean =>
      index <= applied && !gaps.some(({ firstIndex, lastIndex }) => firstIndex <= index && index <= lastIndex)
    const wanted = this.expected.filter(isKept).map(({ text }) => text)
    const found = records.filter(isKept).map((record) => textOf(record, record.index))
    found.reverse()
    const at = [...wanted, undefined].findIndex((text, position) => text !== found[position])
    check(at === -1, 'history has each record once', () => `${node.name} has ${found[at]} in place of ${wanted[at]}`)
  }
}

/** Reads one node's own history, without the help of the others. */
async function readAll(node: SimNode, applied: number): Promise<{ records: StoredRecord[]; gaps: Findings['gaps'] }> {
  const pages: Findings[] = []
  for (let floor = { index: applied + 1, ordinal: 0 }; floor.index > 0;) {
    const before = `${floor.index}-${floor.ordinal}`
    const search = { type: 'history', before, limit: 1000, scope: { kind: 'admin' } } as const
    const page = await searchHistory(node.run.service.history.store, search, { budgetMs: Infinity, date: 0 })
    pages.push(page)
    floor = page.floor
  }
  return { records: pages.flatMap(({ records }) => records), gaps: pages.flatMap(({ gaps }) => gaps) }
}
