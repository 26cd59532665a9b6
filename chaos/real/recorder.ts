import { EventEmitter } from 'node:events'
import { closeSync, openSync, writeSync } from 'node:fs'
import { getOrAdd } from '../../src/base/collections.js'
import { type EventOf, type HistoryEvent, sharedClock, since } from '../history/events.js'

export const HISTORY_FILE = 'history.jsonl'

/**
 * Writes each event to the history file as it happens, and keeps only totals in memory. The recorder emits an event
 * named after a client whenever that client gets a grant.
 */
export class Recorder extends EventEmitter {
  readonly origin = sharedClock()
  readonly totals = { calls: 0, ok: 0, faults: 0 }
  /** Counts how often things were observed. The keys are the descriptions that the report shows. */
  readonly counts: Record<string, number> = {}
  /** Counts the grants of each workload, by client. */
  private readonly grants = new Map<string | undefined, Map<string, number>>()
  /** Maps the id of each open call to its workload. */
  private readonly open = new Map<string, string>()
  private readonly file: number
  private readonly failure = new AbortController()
  private ended = false

  constructor(path: string) {
    super()
    this.file = openSync(path, 'wx')
  }

  /** This signal aborts at the first problem, after which there is no point in continuing the run. */
  get failed(): AbortSignal {
    return this.failure.signal
  }

  now(): number {
    return since(this.origin)
  }

  /** Counts the grants in these workloads, of one client or of all. */
  grantsIn(workloads: string[], client?: string): number {
    const counts = workloads.flatMap((workload) => [...(this.grants.get(workload) ?? [])])
    return counts.reduce((sum, [name, count]) => (client === undefined || name === client ? sum + count : sum), 0)
  }

  count(what: string, amount = 1): void {
    this.counts[what] = (this.counts[what] ?? 0) + amount
  }

  record(event: HistoryEvent): void {
    if (event.type === 'fault') this.totals.faults++
    if (!this.ended) writeSync(this.file, `${JSON.stringify(event)}\n`)
  }

  fromClient(client: string, line: string): void {
    const event = JSON.parse(line) as EventOf<'invoke' | 'ok' | 'error' | 'note'>
    const workload = this.open.get(event.id)
    this.open.delete(event.id)
    if (event.type === 'invoke') {
      this.totals.calls++
      this.open.set(event.id, event.workload)
    }
    if (event.type === 'ok') {
      this.totals.ok++
      if ('fence' in event.output) {
        const byClient = getOrAdd(this.grants, workload, () => new Map<string, number>())
        byClient.set(client, (byClient.get(client) ?? 0) + 1)
      }
      if (event.output.replayed === true) this.count('HTTP calls that got a replayed answer')
      if ('until' in event.output) this.emit(client)
    }
    this.record(event)
  }

  problem(check: string, message: string): void {
    this.record({ type: 'problem', at: this.now(), check, message })
    this.failure.abort()
  }

  end(finished: boolean): void {
    this.record({ type: 'end', at: this.now(), finished, counts: this.counts })
    this.ended = true
    closeSync(this.file)
  }
}
