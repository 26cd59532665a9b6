import type { Scope } from '../../api/admin.js'
import { PetrelError } from '../../api/errors.js'
import type { Activity, GapReason, HistoryPage, HistoryQuery } from '../../api/history.js'
import type { Clock } from '../../base/clock.js'
import { IGNORES_CHANGES } from '../../machine/change-feed.js'
import type { NodeReplica } from '../state-machine.js'
import { type Findings, positionOf, toPage } from './findings.js'
import { PeerSearches } from './peer-searches.js'
import { type Search, searchHistory } from './search.js'
import type { HistoryStore } from './store.js'

/** The searches that are waiting share about this much time. One that runs out answers with a cursor to continue from. */
const SEARCH_MS = 600
const MAX_WAITING_SEARCHES = 64

/** Records what a replica applies in the node's history, and answers queries about it. */
export class History {
  private readonly peers: PeerSearches
  /** Searches run one at a time, which bounds their memory and the threads that they can occupy. */
  private lastSearch: Promise<unknown> = Promise.resolve()
  private waitingSearches = 0

  constructor(
    private readonly replica: NodeReplica,
    readonly store: HistoryStore | undefined,
    clock: Clock,
    private readonly wallClock: () => number,
  ) {
    this.peers = new PeerSearches(replica, clock, wallClock, (search) => this.searchHere(search))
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

  async read(query: HistoryQuery, scope: Scope): Promise<HistoryPage> {
    const end = this.replica.applied + 1
    const before = query.before !== undefined && positionOf(query.before).index < end ? query.before : `${end}-0`
    const search = { ...query, before, scope }
    return toPage(await this.peers.complete(search, await this.searchHere(search)))
  }

  private async searchHere(search: Search): Promise<Findings> {
    if (this.waitingSearches >= MAX_WAITING_SEARCHES)
      throw new PetrelError(
        'LIMIT',
        `the node has ${MAX_WAITING_SEARCHES} history queries to answer, so try again later`,
      )
    this.waitingSearches++
    const findings = this.lastSearch.then(() =>
      searchHistory(this.store, search, {
        budgetMs: SEARCH_MS / this.waitingSearches,
        date: Math.ceil(this.wallClock()),
      }),
    )
    this.lastSearch = findings.catch(() => undefined).then(() => this.waitingSearches--)
    return findings
  }

  /** A cluster's first state is at index 1. Its log time is 0, unless the state has come from an earlier cluster. */
  private skipUnapplied(reason: GapReason): void {
    const { applied, raft } = this.replica
    if (applied !== 1) return this.store?.skipTo(applied, reason)
    this.store?.skipTo(applied, raft.log.snapshotMetaAt(applied).stamp === 0 ? null : 'restored')
  }

  /** A cluster at version 1 has no calendar, so the date is estimated from how far the entry is behind the log's end. */
  private dateOf({ at }: Activity): number {
    if (at !== null) return at
    const { log } = this.replica.raft
    return Math.max(0, Math.round(this.wallClock() - (log.last.stamp - log.entry(this.replica.applied + 1).stamp)))
  }
}
