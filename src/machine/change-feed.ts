import type { Activity } from '../api/history.js'
import type { SessionEvent } from '../api/pictures.js'

/** What the feed shows of a human task's job. The fields are live, so a later read sees the job as it is then. */
export interface ListedJob {
  readonly row: { readonly id: number; readonly claim?: { readonly by: string } | null }
  readonly run: { readonly row: { readonly workflow: string } }
}

/** How long an attempt at a task has waited to begin, or has run. */
export interface TaskTiming {
  workflow: string
  task: string
  phase: 'queued' | 'running'
  ms: number
}

/**
 * Receives a machine's changes as they happen. The calls come in the middle of an entry, when the state may be half
 * changed, so a subscriber only takes note and acts after the entry. It must not change the state or throw.
 */
export interface ChangeSubscriber {
  /** Whether the subscriber wants this session's changes. The machine builds a session's events only if one does. */
  watchesSession(session: string): boolean
  /** Reports an event of a session. A call without an event means that the marking or the queues may have changed. */
  sessionChanged(session: string, event?: SessionEvent): void
  /** Reports that a session's actions or channels have changed. */
  sessionRedefined(session: string): void
  /** Reports that an inbox has something new. */
  inboxChanged(inbox: string): void
  /** Reports that a run may have a result. */
  runChanged(run: number): void
  /** Reports that a job has joined or left a role's worklist, or has changed while on it. */
  worklistChanged(role: string, job: ListedJob): void
  /** Reports that a snapshot has replaced the machine. Anything may have changed, without a report of its own. */
  machineReplaced(): void
  /** Reports a grant, the end of a grant or of a wait, a lost lease or an administrative act. Subscribers share the record. */
  activity?(record: Activity): void
  /** Reports that an attempt at a task has begun or ended on a worker. */
  taskTimed?(timing: TaskTiming): void
}

/** A subscriber that wants nothing. One that wants only `activity` adds that method to a copy of this. */
export const IGNORES_CHANGES: ChangeSubscriber = {
  watchesSession: () => false,
  sessionChanged: () => {},
  sessionRedefined: () => {},
  inboxChanged: () => {},
  runChanged: () => {},
  worklistChanged: () => {},
  machineReplaced: () => {},
}

/**
 * Passes a machine's changes to any number of subscribers on the same node, in the order in which the changes happen.
 * The feed is no part of the replicated state: what a machine does never depends on who subscribes.
 */
export class ChangeFeed {
  /** Whether any subscriber takes activities. The machine builds them only if one does. */
  wantsActivity = false
  private readonly subscribers: ChangeSubscriber[] = []

  subscribe(subscriber: ChangeSubscriber): void {
    this.subscribers.push(subscriber)
    this.wantsActivity ||= subscriber.activity !== undefined
  }

  /** Moves the subscribers to the feed of the machine that has replaced this one, and tells them so. */
  handOverTo(successor: ChangeFeed): void {
    for (const subscriber of this.subscribers.splice(0)) {
      successor.subscribe(subscriber)
      subscriber.machineReplaced()
    }
  }

  watchesSession(session: string): boolean {
    for (const subscriber of this.subscribers) if (subscriber.watchesSession(session)) return true
    return false
  }

  sessionChanged(session: string, event?: SessionEvent): void {
    for (const subscriber of this.subscribers)
      if (subscriber.watchesSession(session)) subscriber.sessionChanged(session, event)
  }

  sessionRedefined(session: string): void {
    for (const subscriber of this.subscribers)
      if (subscriber.watchesSession(session)) subscriber.sessionRedefined(session)
  }

  activity(record: Activity): void {
    for (const subscriber of this.subscribers) subscriber.activity?.(record)
  }

  taskTimed(timing: TaskTiming): void {
    for (const subscriber of this.subscribers) subscriber.taskTimed?.(timing)
  }

  inboxChanged(inbox: string): void {
    for (const subscriber of this.subscribers) subscriber.inboxChanged(inbox)
  }

  runChanged(run: number): void {
    for (const subscriber of this.subscribers) subscriber.runChanged(run)
  }

  worklistChanged(role: string, job: ListedJob): void {
    for (const subscriber of this.subscribers) subscriber.worklistChanged(role, job)
  }
}
