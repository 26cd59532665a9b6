// Reports what happens in the machine to the change feed, for history and metrics. Nothing here changes the state.
import { isAdminAct, MEMBER_ACTS, type MemberAct, recordedFieldsOf } from '../../api/admin-acts.js'
import type { Activity, ActivityType } from '../../api/history.js'
import { rulesOf } from '../../api/operations.js'
import type { LongOperation } from '../../api/shorthand.js'
import type { Store } from '../store.js'
import type { AuthToken, AuthTokens } from './auth-tokens.js'
import type { Calendar } from './calendar.js'
import { clientNameOf, type Lease } from './leases.js'

/** An administrative act that is about to run. */
export interface PendingAct {
  activity: Activity
  /** If the act is recorded only when it changes something, this is the store's count of changes before the act. */
  changesBefore: number | undefined
}

export class Activities {
  constructor(
    private readonly store: Store,
    private readonly tokens: AuthTokens,
    readonly calendar: Calendar,
  ) {}

  get isWanted(): boolean {
    return this.store.feed.wantsActivity
  }

  /** Returns a record of this moment, with the fields that follow from the lease. */
  create(type: ActivityType, lease: Lease | undefined, sessions: string[] = [], actions: string[] = []): Activity {
    return {
      at: this.calendar.isSet ? this.calendar.now : null,
      type,
      sessions,
      actions,
      client: lease ? clientNameOf(lease) : null,
      label: null,
      lease: lease?.id ?? null,
      fence: null,
      waitedMs: null,
      heldMs: null,
      outcome: null,
      token: lease?.token == null ? null : (this.tokens.get(lease.token)?.name ?? null),
      operation: null,
      details: null,
    }
  }

  report(activity: Activity): void {
    this.store.feed.activity(activity)
  }

  leaseLost(lease: Lease): void {
    if (this.isWanted) this.report(this.create('lease-lost', lease))
  }

  /** Describes an operation, if it is an administrative act. Call it first, since the act may remove what it names. */
  beginAct(
    operation: LongOperation,
    lease: Lease | undefined,
    token: AuthToken | undefined,
    subjects: { subjectOf(operation: LongOperation): Subject },
  ): PendingAct | undefined {
    if (!this.isWanted || !isAdminAct(operation.type)) return undefined
    const { session, ...names } = subjects.subjectOf(operation)
    const activity = this.create('admin', lease, session === undefined ? [] : [session])
    const details = recordedFieldsOf({ ...operation, ...names })
    Object.assign(activity, { operation: operation.type, token: token?.name ?? null, details })
    if ('fence' in operation) activity.fence = operation.fence
    const onlyIfChanged = rulesOf(operation).history === 'if-changed'
    return { activity, changesBefore: onlyIfChanged ? this.store.rowChanges : undefined }
  }

  /** Reports an act that has succeeded. */
  finishAct({ activity, changesBefore }: PendingAct): void {
    if (changesBefore !== this.store.rowChanges) this.report(activity)
  }

  memberChanged({ change, member, replaces, token }: MemberAct & { token?: string }): void {
    if (!this.isWanted) return
    const name = token === undefined ? null : (this.tokens.get(token)?.name ?? null)
    const details = { ...(member !== undefined && { member }), ...(replaces && { replaces }) }
    this.report({ ...this.create('admin', undefined), operation: MEMBER_ACTS[change], token: name, details })
  }
}

/** What an administrative act is about. A token may read the act's record only if it covers these names. */
export interface Subject {
  session?: string
  workflow?: string
  group?: string
  run?: string
}
