// The replies that the state machine gives to operations. Each operation's definition lists those that it can get.
import type { Failure } from './errors.js'
import type { Spending } from './grant-age.js'

/**
 * What the cluster decides about an attempt that a worker has reported.
 *
 * - `accepted`: the report was recorded, and the worker has nothing more to do.
 * - `commit` or `rollback`: the worker carries out that decision, and then confirms it.
 * - `refused`: the result does not count, and the worker rolls back by itself.
 * - `forgotten`: the run has been removed, so the attempt may or may not have been the one that committed.
 */
export const VERDICTS = ['accepted', 'refused', 'forgotten', 'commit', 'rollback'] as const
export type Verdict = (typeof VERDICTS)[number]

export type Reply =
  | { status: 'ok' }
  /** The request waits. `instant` is true if its action will finish in the step that grants it. */
  | { status: 'queued'; instant: boolean; spending?: Spending }
  /** The request was granted. `done` is true if its action has also finished, so that nothing is held. */
  | { status: 'granted'; fence: number; done: boolean; spending?: Spending }
  /**
   * `id` identifies the new message, upload, run or workflow version. `waiting` is set on a message that has to wait
   * for room, and an `admitted` event then ends the wait. From cluster version 2, `created` says whether a run is new.
   */
  | { status: 'stored'; id: number; waiting?: true; created?: boolean }
  /**
   * `count` is the number of items that the operation handled. If `next` is set there may be more, and repeating the
   * operation with `after: next` finds them. `skipped` describes the parked messages that were not resent, because no
   * group matches their topics.
   */
  | { status: 'counted'; count: number; next?: number; skipped?: { count: number; lastId: number } }
  | { status: 'judged'; verdict: Verdict; reason?: string }
  /** The worker is registered. `unwanted` has the positions of its jobs whose results can no longer be adopted. */
  | { status: 'working'; unwanted: number[] }
  /** The operation could not go ahead now, which is an ordinary outcome and not an error. */
  | { status: 'blocked'; reason: string }
  /** Any operation can get this reply, so no definition lists it. */
  | { status: 'failed'; error: Failure }

/** The replies that have one of these statuses. */
export type ReplyWith<Status extends Reply['status']> = Extract<Reply, { status: Status }>

export const OK: ReplyWith<'ok'> = { status: 'ok' }
