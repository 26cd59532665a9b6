import type { Scope } from '../../api/admin.js'
import type { Activity, GapReason, HistoryPage, HistoryQuery } from '../../api/history.js'
import type { Clock } from '../../base/clock.js'
import { IGNORES_CHANGES } from '../../machine/change-feed.js'
import type { NodeReplica } from '../state-machine.js'
import { type Findings, positionOf, toPage } from './findings.js'
import { PeerSearches } from './peer-searches.js'
import { type Search, searchHistory } from './search.js'
import { SearchQueue } from './search-queue.js'
import type { HistoryStore } from './store.js'

/** Records what a replica applies in the node's history, and answers queries about it. */
export class History {
  private readonly peers: PeerSearches
  private readonly queue = new SearchQueue()

  constructor(
    private readonly replica: NodeReplica,
    readonly store: HistoryStore | undefined,
    clock: Clock,
    private readonly wallClock: () => number,
  ) {
    this.peers = new PeerSearches(replica, clock, wallClock, (search, member) =>
      this.searchHere(search, `member ${member}`),
    )
    if (!store) return
    this.skipUnapplied(store.wasDamaged ? 'damaged' : 'not-recorded')
    replica.machine.store.feed.subscribe({
      ...IGNORES_CHANGES,
      activity: (record) => store.add(record, replica.applied + 1, this.dateOf(record)),
      machineReplaced: () => this.skipUnapplied('snapshot'),
    })
  }

  /** Call this after each entry. */
  onApplied(): void {
    this.store?.finishEntry(this.replica.applied)
  }

  /** `token` is the id of the caller's token, if it has one. */
  async read(query: HistoryQuery, scope: Scope, token = ''): Promise<HistoryPage> {
    const end = this.replica.applied + 1
    const before = query.before !== undefined && positionOf(query.before).index < end ? query.before : `${end}-0`
    const search = { ...query, before, scope }
    return toPage(await this.peers.complete(search, await this.searchHere(search, `token ${token}`)))
  }

  private searchHere(search: Search, asker: string): Promise<Findings> {
    return this.queue.run(asker, (budgetMs) =>
      searchHistory(this.store, search, { budgetMs, date: Math.ceil(this.wallClock()) }),
    )
  }

  /**
   * A cluster's first state is at index 1. Its log time is 0, unless the state has come from an earlier cluster. In a
   * cluster that began with no state, index 1 is the first leader's empty entry, which has a time but adds no record.
   */
  private skipUnapplied(reason: GapReason): void {
    const { applied, raft, machine } = this.replica
    if (applied !== 1) return this.store?.skipTo(applied, reason)
    const isRestored = raft.log.snapshotMetaAt(applied).stamp !== 0 && machine.store.size > 0
    this.store?.skipTo(applied, isRestored ? 'restored' : null)
  }

  /** A cluster at version 1 has no calendar, so the date is estimated from how far the entry is behind the log's end. */
  private dateOf({ at }: Activity): number {
    if (at !== null) return at
    const { log } = this.replica.raft
    return Math.max(0, Math.round(this.wallClock() - (log.last.stamp - log.entry(this.replica.applied + 1).stamp)))
  }
}
