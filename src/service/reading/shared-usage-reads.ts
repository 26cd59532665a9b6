import type { Scope } from '../../api/admin.js'
import type { UsageQuery } from '../../api/usage.js'
import type { LimitUsage } from '../../api/views/usage.js'
import { UsageRead, WORK_PER_ROW } from './usage-read.js'

/** The answers to this many different queries are kept. */
const MAX_ANSWERS = 8

export type SharedUsageRead = Pick<UsageRead, 'isComplete' | 'readNextPage' | 'answer'>

/**
 * Lets equal queries that wait together share one pass over the sessions, so that many open dashboards cost little more
 * than one. A query takes only the answer of a pass that began after it was asked, which is as current as its own.
 */
export class SharedUsageReads {
  /** This counts the queries and the passes, and so puts them in order. */
  private sequence = 0
  private readonly answers = new Map<string, { began: number; rows: LimitUsage[] }>()

  /** Call this once the query's read has been confirmed, and call the result when the query's turn has come. */
  prepare(scope: Scope, query: UsageQuery): () => SharedUsageRead {
    const asked = ++this.sequence
    const key = JSON.stringify([scope, query.search, query.order, query.limit])
    return () => {
      const { began = 0, rows = [] } = this.answers.get(key) ?? {}
      if (began < asked) return this.beginPass(key, scope, query)
      return { isComplete: true, readNextPage: () => rows.length * WORK_PER_ROW, answer: () => rows }
    }
  }

  private beginPass(key: string, scope: Scope, query: UsageQuery): UsageRead {
    const began = ++this.sequence
    return new UsageRead(scope, query, (rows) => {
      this.answers.delete(key)
      this.answers.set(key, { began, rows })
      const [oldest = key] = this.answers.keys()
      if (this.answers.size > MAX_ANSWERS) this.answers.delete(oldest)
    })
  }
}
