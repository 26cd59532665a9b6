import type { Scope } from '../../api/admin.js'
import { PetrelError } from '../../api/errors.js'
import type { QueryResults } from '../../api/frames.js'
import type { ListQuery, PageQuery } from '../../api/lists.js'
import type { UsageQuery } from '../../api/usage.js'
import { FairQueue } from '../../base/fair-queue.js'
import type { Step } from '../../replica/read-scheduler.js'
import type { MigrationAnswer, MigrationViews } from '../../machine/workflows/operating/migration-views.js'
import type { Caller } from '../authenticator.js'
import type { NodeReplica } from '../state-machine.js'
import { listingOf } from './listings.js'
import { decodeCursor, encodeCursor, pageBounds, readPage } from './pages.js'
import { type SharedUsageRead, SharedUsageReads } from './shared-usage-reads.js'
import { WholeRead } from './whole-read.js'

/** The connection or HTTP call that an answer is for. */
export interface Recipient {
  isOpen(): boolean
  /**
   * Calls back once the recipient has read most of what it was sent, which is usually at once. If the recipient closes
   * first, the callback never runs.
   */
  whenWritable(then: () => void): void
}

/** A query whose read has been confirmed. At most one of `resolve` and `reject` is called. */
export interface ReadRequest {
  /** The read scheduler shares its time fairly among callers. */
  caller: Caller
  recipient: Recipient
  resolve(answer: QueryResults[keyof QueryResults]): void
  reject(error: unknown): void
}

/** An answer that is collected one page at a time. */
type LongRead = WholeRead | SharedUsageRead

/** Answers the queries whose answers can be long, with one page in each step of the scheduler. */
export class Reader {
  /**
   * The queries whose whole answers exceed a page. They are collected one at a time, so they cannot fill the memory.
   */
  private readonly longReads = new FairQueue<{ request: ReadRequest; begin: () => LongRead }>()
  private isCollecting = false
  private readonly usageReads = new SharedUsageReads()

  constructor(private readonly replica: NodeReplica) {}

  readPage(request: ReadRequest, query: PageQuery): void {
    this.schedule(request, () => {
      const { machine, readScheduler } = this.replica
      const list = query.of.type
      const after = decodeCursor(list, query.cursor)
      const bounds = pageBounds(readScheduler.clock, query.limit)
      const { items, rest, work } = readPage(listingOf(machine, request.caller.scope, query), after, bounds)
      request.resolve({ items, next: rest ? encodeCursor(list, rest) : null })
      return work
    })
  }

  readMigration(request: ReadRequest, read: (views: MigrationViews, scope: Scope) => MigrationAnswer): void {
    this.schedule(request, () => {
      const { answer, work } = read(this.replica.machine.workflows.migrationViews, request.caller.scope)
      request.resolve(answer)
      return work
    })
  }

  readWorkflow(request: ReadRequest, name: string, version: number | undefined): void {
    this.schedule(request, () => {
      const workflow = this.replica.machine.workflows.views.describe(request.caller.scope, name, version)
      const work = JSON.stringify(workflow).length
      request.resolve(workflow)
      return work
    })
  }

  readWhole(request: ReadRequest, query: ListQuery): void {
    this.readLong(request, () => new WholeRead(request.caller.scope, query))
  }

  readUsage(request: ReadRequest, query: UsageQuery): void {
    this.readLong(request, this.usageReads.prepare(request.caller.scope, query))
  }

  private readLong(request: ReadRequest, begin: () => LongRead): void {
    this.schedule(request, () => {
      const read = begin()
      const work = read.readNextPage(this.replica.machine, this.replica.readScheduler.clock)
      if (read.isComplete) request.resolve(read.answer())
      // The page is dropped and read again later, since thousands of requests may be waiting to be collected.
      else this.queueLongRead(request, begin)
      return work
    })
  }

  private queueLongRead(request: ReadRequest, begin: () => LongRead): void {
    this.longReads.push(request.caller, { request, begin })
    if (!this.isCollecting) this.collectNext()
  }

  /** Starts the next long read. A recipient that is not reading is skipped, and is queued again once it reads. */
  private collectNext(): void {
    this.isCollecting = false
    for (let next; (next = this.longReads.shift());) {
      const { request, begin } = next
      if (!this.isWritable(request.recipient, () => this.queueLongRead(request, begin))) continue
      this.isCollecting = true
      return this.collect(request, begin())
    }
  }

  /**
   * Reads the next page of a long answer. The step is scheduled under this reader and not under its caller, because
   * waiting behind the caller's other reads would hold up everyone's long reads.
   */
  private collect(request: ReadRequest, read: LongRead): void {
    this.replica.readScheduler.add(this, () => {
      let goesOn = false
      const work = attempt(request, () => {
        const ofPage = read.readNextPage(this.replica.machine, this.replica.readScheduler.clock)
        if (read.isComplete) request.resolve(read.answer())
        else goesOn = true
        return ofPage
      })
      if (goesOn) this.collect(request, read)
      else this.collectNext()
      return work
    })
  }

  /** Schedules a step for when the recipient is reading. Answers for one that is not would pile up in memory. */
  private schedule(request: ReadRequest, step: Step): void {
    this.replica.readScheduler.add(request.caller, () =>
      this.isWritable(request.recipient, () => this.schedule(request, step)) ? attempt(request, step) : 0,
    )
  }

  /**
   * If the recipient is not writable now, `retry` is called once it is. That happens in a later turn, because a recipient
   * does not count as writable while it is still calling back the others that waited.
   */
  private isWritable(recipient: Recipient, retry: () => void): boolean {
    let [hasReturned, writable] = [false, false]
    recipient.whenWritable(() => (hasReturned ? this.replica.readScheduler.clock.soon(retry) : (writable = true)))
    hasReturned = true
    return writable
  }
}

function attempt(request: ReadRequest, step: Step): number {
  try {
    if (!request.recipient.isOpen()) throw new PetrelError('CLOSED', 'the caller has gone')
    return step()
  } catch (error) {
    request.reject(error)
    return 0
  }
}
