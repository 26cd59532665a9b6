import type { QualityChanges } from '../api/channels.js'
import { validateOperation } from '../api/operations.js'
import { PetrelError } from '../api/errors.js'
import type { GroupFile } from '../api/groups.js'
import type { ParamChanges, Params, Protocol } from '../api/protocol.js'
import type { HistoryPage } from '../api/history.js'
import type { QuotaView } from '../api/quotas.js'
import type { ChannelView, GroupSummary, GroupView, ParkedMessage } from '../api/views/messaging.js'
import type { ScheduleSummary, ScheduleView } from '../api/views/schedules.js'
import type { LimitUsage } from '../api/views/usage.js'
import type { ListLimitsOptions } from '../api/usage.js'
import type { SessionCounts, SessionSummary, SessionUpdate, SessionView, WaitView } from '../api/views/sessions.js'
import type { Backlog, Outputs, RunSummary, RunView, WorkflowSummary, WorkflowView } from '../api/views/workflows.js'
import type { MigratedRuns } from '../api/views/migrations.js'
import { Admin } from './admin.js'
import { checkCount, checkName, checkOptions, checkSession } from './arguments.js'
import type { ClientContext } from './context.js'
import { definitionQuery } from './definitions.js'
import { type Election, election } from './election.js'
import { type CreateGroupOptions, Groups } from './groups/groups.js'
import type { GroupInstance } from './groups/instance.js'
import type { JoinOptions, PublishOptions } from './groups/options.js'
import {
  checkLimit,
  readAnswer,
  readAnswerDuringUpgrade,
  readSessionStart,
  readWaits,
  type SessionLimits,
} from './pages.js'
import type { Platform } from './platform.js'
import { type HistoryOptions, readHistory } from './history.js'
import { type QuotaOptions, setQuotaOperation } from './quotas.js'
import type { Grant } from './sessions/grant.js'
import { Holdable } from './sessions/holdable.js'
import { Participant } from './sessions/participant.js'
import { Rate, type RateOptions } from './sessions/rate.js'
import {
  type Barrier,
  barrier,
  lock,
  type LockOptions,
  type RwLock,
  rwLock,
  semaphore,
  type SemaphoreOptions,
} from './sessions/recipes.js'
import type { ActionOf, ChannelOf, Frozen, ProtocolInput, RoleOf } from './sessions/typed.js'
import type { SessionListener } from './sessions/watches.js'
import { type ClusterStatus, clusterStatus } from './status.js'
import type { Handler, WorkOptions } from './workflows/handlers.js'
import {
  type Claim,
  claimOf,
  type Incident,
  reassign,
  type ReassignOptions,
  type WorkItem,
} from './workflows/human-tasks.js'
import { type MigrateOptions, migrateRuns } from './workflows/migration.js'
import type { Run, StartedRun } from './workflows/run.js'
import * as schedules from './workflows/schedules.js'
import { type HandlersOf, type InputOf, isWorkflow, type WorkflowInput } from './workflows/typed.js'
import { updateSession, type UpdateSessionOptions } from './sessions/update.js'
import { signalRun, type SignalRunOptions } from './workflows/signals.js'
import type { Worker } from './workflows/worker.js'
import type {
  ListRunsOptions,
  PageOptions,
  RemoveRunsOptions,
  StartRunOptions,
  WatchWorklistOptions,
} from './workflows/workflows.js'
import { Workflows } from './workflows/workflows.js'
import { readSessionPage, type SessionList, type SessionPage, type SessionPageOptions } from './session-pages.js'

/** The options of `client.createSession`. */
export interface CreateSessionOptions {
  /** Values for params that the protocol declares. */
  params?: Params
  /** The file name that error messages give for the protocol's text. */
  file?: string
  /** Creates the session even if the bounded check finds a fault in the protocol. */
  force?: boolean
}

/** The options of `client.listWaits`. */
export interface ListWaitsOptions {
  /** Lists only the waits with this label. */
  label?: string
  /** Lists only the waits that ask for something in this session. */
  session?: string
  /** Also lists all the waits of these leases, so that a chain of blockers can be followed. Give at most 1,000 ids. */
  alsoLeases?: number[]
  /** Lists at most this many waits, oldest first. */
  limit?: number
}

/**
 * A session's name, as `createSession` returns it. Its type lets the compiler check the names of roles, actions and
 * channels.
 */
export interface Session<P = Protocol> {
  readonly name: string
  /** This only carries the protocol's type, and is never set. */
  readonly '~protocol'?: P
}

/** The result of `client.createSession`. */
export interface CreatedSession<P = Protocol> extends Session<P> {
  /** What the check of the protocol found and did not refuse, or could not decide within its bound. */
  readonly warnings: string[]
}

function nameOf(session: string | { name: string }): string {
  return checkName(typeof session === 'object' ? session?.name : session, 'session')
}

/**
 * A connection to a cluster, which `connect` returns. A client's changes take effect in the order of the calls, and
 * each takes effect once, even across a change of leader. A refused call rejects with a `PetrelError`, which has a
 * stable `code`.
 */
export class Client implements AsyncDisposable {
  /** The calls that administer the cluster: its members, access tokens, limits and version. */
  readonly admin: Admin
  readonly #context: ClientContext
  readonly #platform: Platform
  readonly #groups: Groups
  readonly #workflows: Workflows

  /** @internal */
  constructor(context: ClientContext, platform: Platform) {
    this.#context = context
    this.#platform = platform
    this.#groups = new Groups(context, platform)
    this.#workflows = new Workflows(context, platform)
    this.admin = new Admin(context, () => this.status())
  }

  /**
   * Returns the lock with this name, which needs no setting up. Nothing is held until you call `run`, `acquire` or
   * `tryAcquire` on it. The lock's session is named `lock/NAME`, and exists only while the lock is held or waited for.
   */
  lock(name: string, options?: LockOptions): Holdable {
    return lock(this.#context, this.#platform.callChains, name, options)
  }

  /**
   * Returns the semaphore with this name, which needs no setting up. Every client must give the same number of
   * `permits`, unless a quota gives it.
   */
  semaphore(name: string, options: SemaphoreOptions = {}): Holdable {
    return semaphore(this.#context, name, options)
  }

  /**
   * Returns the rate with this name, which needs no setting up. At most `limit` is spent from it in any window of `per`.
   * Use it as you would a lock, alone or within `all`.
   */
  rate(name: string, options: RateOptions = {}): Rate {
    return new Rate(this.#context, name, options)
  }

  /** Returns the readers-writer lock with this name, which any number of readers or else one writer can hold. */
  rwLock(name: string): RwLock {
    return rwLock(this.#context, name)
  }

  /**
   * Returns the barrier with this name, which opens whenever `parties` calls are waiting. Every client must give the
   * same number, unless a quota gives it.
   */
  barrier(name: string, options: { parties?: number } = {}): Barrier {
    return barrier(this.#context, name, options)
  }

  /** Returns the election with this name, in which one client at a time is the leader. */
  election(name: string): Election {
    return election(this.#context, this.#platform, name)
  }

  /**
   * Returns an action of a session whose protocol has no roles. If it has roles, call `enroll` and then the
   * participant's `action`.
   */
  action<P = Protocol>(session: string | Session<P>, action: ActionOf<NoInfer<P>>): Holdable {
    const sources = [{ target: () => ({ session: nameOf(session), action: checkName(action, 'action') }) }]
    return new Holdable(this.#context, () => sources)
  }

  /**
   * Combines up to 64 locks, semaphores, rates and actions into one request. They are granted in one step under one fence, and
   * none is held while the request waits, so their order cannot cause a deadlock.
   */
  all(holdables: readonly Holdable[]): Holdable {
    return Holdable.all(this.#context, holdables)
  }

  /** Takes over the whole of the parked grant with this fence, and returns it under a new fence. */
  adopt(fence: number, options: { label?: string } = {}): Promise<Grant> {
    return new Holdable(this.#context, () => []).acquire({ ...options, adopt: fence })
  }

  /**
   * Creates a session, which is a named, running copy of a protocol. The protocol is an object, or YAML or JSON text.
   * Repeating the call with the same protocol and params changes nothing, and with different ones it fails with
   * `INVALID`. Use `updateSession` to change the protocol of a session.
   */
  async createSession<P extends ProtocolInput = Protocol>(
    name: string,
    protocol: P | string,
    options: CreateSessionOptions = {},
  ): Promise<CreatedSession<P>> {
    const session = checkName(name, 'session')
    checkOptions(options, ['params', 'file', 'force'], 'createSession')
    const query = definitionQuery('protocol', protocol, options)
    const { definition, warnings } = await this.#context.query({ ...query, type: 'prepare-protocol' })
    await this.#context.operate({ type: 'create', session, definition })
    return { name, warnings }
  }

  /**
   * Creates a session, or changes its protocol while it is in use. Holders keep their grants, and waiters their places
   * in line. An update that would strand a grant, a participant or stored messages fails with `INVALID`. The call needs
   * an admin's token, and resolves to what has changed.
   */
  updateSession<P extends ProtocolInput = Protocol>(
    name: string,
    protocol: P | string,
    options: UpdateSessionOptions = {},
  ): Promise<Session<P> & SessionUpdate> {
    return updateSession(this.#context, name, protocol, options)
  }

  /**
   * Lists sessions in order of name. `contains` keeps the names that have that text in them, `after` keeps the names
   * that come after that name, and `limit` is the most to list. By default all sessions are listed. `search` keeps the
   * sessions with that text in their name, or in a holder's or waiter's label or client, and ignores case.
   */
  async listSessions(
    options: { contains?: string; search?: string; after?: string; limit?: number } = {},
  ): Promise<SessionSummary[]> {
    checkOptions(options, ['contains', 'search', 'after', 'limit'], 'listSessions')
    const { limit, ...filter } = options
    return readAnswer(
      this.#context,
      { ...filter, type: 'sessions' },
      { subject: 'listSessions', limit: checkLimit(limit, Infinity) },
    )
  }

  /**
   * Lists the locks, semaphores, rates and other sessions that are in use, each with its oldest waiter and holder. The
   * queue that has stood still for longest comes first, and sessions without waiters follow by the age of their holds.
   */
  async listLimits(options: ListLimitsOptions = {}): Promise<LimitUsage[]> {
    checkOptions(options, ['search', 'order', 'limit'], 'listLimits')
    return this.#context.queryChecked({ ...options, type: 'usage' }, 'listLimits')
  }

  /** Returns a session's definition, marking, participants, holders and waiters. */
  getSession(name: string): Promise<SessionView>
  /**
   * Returns a session with only the oldest entries of each list that `limits` names. `counts` has the lists' full
   * lengths.
   */
  getSession(name: string, limits: SessionLimits): Promise<SessionView & { counts: SessionCounts }>
  async getSession(name: string, limits?: SessionLimits): Promise<SessionView> {
    if (limits !== undefined) return readSessionStart(this.#context, checkSession(name), limits)
    return readAnswer(this.#context, { type: 'session', name: checkSession(name) }, { subject: 'getSession' })
  }

  /**
   * Returns one page of a session's holders, waiters, participants or fair keys. To read the following page, pass the
   * result's `next` as `cursor`.
   */
  async getSessionPage<List extends SessionList>(
    name: string,
    list: List,
    options: SessionPageOptions = {},
  ): Promise<SessionPage<List>> {
    return readSessionPage(this.#context, checkSession(name), list, options)
  }

  /**
   * Enrols in a session under a name that no other participant has, and returns the participant. `role` may be left out
   * only if the protocol has no roles.
   */
  async enroll<P = Protocol>(
    session: string | Session<P>,
    who: { name: string; role?: RoleOf<NoInfer<P>> },
  ): Promise<Participant<ActionOf<P>, ChannelOf<P>>> {
    checkOptions(who, ['name', 'role'], 'enroll')
    validateOperation({ type: 'enroll', session: nameOf(session), ...who }, 'enroll')
    return Participant.enroll(this.#context, nameOf(session), who.name, who.role)
  }

  /**
   * Changes params of a running session. No holder is evicted. Null resets a param to its original value. A change that
   * leads to a deadlock or breaks an invariant fails with `INVALID`, unless `force` is true.
   */
  async setParams(session: string, params: ParamChanges, options: { force?: boolean } = {}): Promise<void> {
    checkOptions(options, ['force'], 'setParams')
    // A cluster at version 1 refuses the field even if it is false.
    const force = options.force === false ? undefined : options.force
    await this.#context.operate(validateOperation({ type: 'set', session, params, force }, 'setParams'))
  }

  /**
   * Closes a session: its waits and enrolments end with `REVOKED`, and its grants are revoked. The session is removed
   * once those have ended.
   */
  async closeSession(session: string): Promise<void> {
    await this.#context.operate({ type: 'close-session', session: checkSession(session) })
  }

  /**
   * Calls the listener with the session's present state as events, and then with each new event. Returns a function
   * that stops the watch.
   */
  watchSession(session: string, listener: SessionListener): () => void {
    this.#context.checkOpen()
    if (typeof listener !== 'function')
      throw new PetrelError('INVALID', 'watchSession takes a name, and then a function')
    let listening = true
    const notify: SessionListener = (event) => queueMicrotask(() => listening && listener(event))
    const { watch, stop } = this.#context.watches.add(checkSession(session), notify)
    watch.asEvents().forEach(notify)
    return () => {
      listening = false
      stop()
    }
  }

  /** Lists the waiters of the whole cluster in order, each with the grants or the waiter that block it. */
  async listWaits(options: ListWaitsOptions = {}): Promise<WaitView[]> {
    checkOptions(options, ['label', 'session', 'alsoLeases', 'limit'], 'listWaits')
    const { limit, ...filter } = options
    return readWaits(this.#context, { ...filter, type: 'waits' }, checkLimit(limit, Infinity))
  }

  /**
   * Revokes a grant, or settles a grant that `onAbort: park` has left for an operator. `as` applies only to this
   * session. What the grant holds in other sessions ends as its own `onAbort` says, or stays parked.
   */
  async releaseGrant(session: string, options: { fence: number; as: 'finish' | 'rollback' }): Promise<void> {
    await this.#context.operate(validateOperation({ ...options, type: 'resolve', session }, 'releaseGrant'))
  }

  /** Ends a waiting request, which fails with `REVOKED`. `getSession` and `listWaits` give each waiter's `id`. */
  async cancelWaiter(session: string, id: string): Promise<void> {
    await this.#context.operate(validateOperation({ type: 'cancel-waiter', session, id }, 'cancelWaiter'))
  }

  /**
   * Creates or replaces the quota of a pattern, such as `semaphore/tenant-*`. Its numbers take precedence over those in
   * code, and also apply to the sessions that are in use. No holder is evicted.
   */
  async setQuota(pattern: string, quota: QuotaOptions): Promise<void> {
    await this.#context.operate(setQuotaOperation(pattern, quota))
  }

  /** Removes the quota that has exactly this pattern. The call fails with `NOT_FOUND` if there is none. */
  async unsetQuota(pattern: string): Promise<void> {
    await this.#context.operate(validateOperation({ type: 'unset-quota', pattern }, 'unsetQuota'))
  }

  /**
   * Returns what has happened, newest first: grants with their waits and outcomes, lost leases, and administrative acts.
   * `gaps` lists the periods for which records may be missing.
   */
  history(options: HistoryOptions = {}): Promise<HistoryPage> {
    return readHistory(this.#context, options)
  }

  /** Lists the quotas in order of pattern. */
  async listQuotas(): Promise<QuotaView[]> {
    return readAnswer(this.#context, { type: 'quotas' }, { subject: 'listQuotas' })
  }

  /** Lists a session's channels, with their qualities and how far behind their receivers are. */
  async listChannels(session: string): Promise<ChannelView[]> {
    return readAnswer(
      this.#context,
      { type: 'channels', session: checkName(session, 'session') },
      { subject: 'listChannels' },
    )
  }

  /** Changes the qualities of a channel while it is in use. Null resets a quality to the value in the protocol. */
  async setChannel(session: string, channel: string, qualities: Frozen<QualityChanges>): Promise<void> {
    await this.#context.operate(validateOperation({ type: 'set-channel', session, channel, qualities }, 'setChannel'))
  }

  /**
   * Creates a resiliency group from an object, or from YAML or JSON text. Repeating the call with the same settings
   * changes nothing. To change the settings, pass `update: true`.
   */
  createGroup(group: Frozen<GroupFile> | string, options: CreateGroupOptions = {}): Promise<{ name: string }> {
    return this.#groups.create(group, options)
  }

  /** Deletes a group with its states. A group that has messages or instances is deleted only with `force: true`. */
  async deleteGroup(group: string, options: { force?: boolean } = {}): Promise<void> {
    checkOptions(options, ['force'], 'deleteGroup')
    await this.#context.operate({
      type: 'delete-group',
      group: checkName(group, 'group'),
      force: options.force === true || undefined,
    })
  }

  /** Lists the groups in order of name: all of them, or the first `limit`. */
  async listGroups(options: { limit?: number } = {}): Promise<GroupSummary[]> {
    checkOptions(options, ['limit'], 'listGroups')
    return readAnswer(
      this.#context,
      { type: 'groups' },
      { subject: 'listGroups', limit: checkLimit(options.limit, Infinity) },
    )
  }

  /** Returns a group's settings, instances and message counts, and the state of each slot. */
  getGroup<State = unknown>(name: string): Promise<GroupView<State>> {
    return this.#groups.get(name) as Promise<GroupView<State>>
  }

  /**
   * Publishes a JSON value or bytes to every group that the topic matches, and resolves with the message's id once it
   * is stored. Messages keep the order of the calls. If no group matches, the call fails with `NOT_FOUND`, unless
   * `optional` is set.
   */
  publish(topic: string, body: unknown, options: PublishOptions = {}): Promise<{ id: number }> {
    return this.#groups.publish(topic, body, options)
  }

  /**
   * Joins a group as an instance that handles its messages. Resolves once the cluster has made the instance a primary
   * or a standby.
   */
  joinGroup<State = unknown, Body = unknown>(group: string, options: JoinOptions<State, Body>): Promise<GroupInstance> {
    return this.#groups.join(group, options as JoinOptions)
  }

  /**
   * Lists a group's parked messages, which have used up their attempts or were emitted and matched no group. The list
   * is in order of id, and has the first `limit` (by default 1000) whose ids are higher than `after`.
   */
  async listParked(group: string, options: { after?: number; limit?: number } = {}): Promise<ParkedMessage[]> {
    checkOptions(options, ['after', 'limit'], 'listParked')
    const after = options.after ? checkCount(options.after, 'after', Number.MAX_SAFE_INTEGER) : 0
    return this.#groups.listParked(group, after, checkLimit(options.limit))
  }

  /** Reads the body of one parked message, even if it is too long for `listParked` to include. */
  getParkedBody(group: string, id: number): Promise<Pick<ParkedMessage, 'body' | 'json'>> {
    return this.#groups.getParkedBody(group, id)
  }

  /**
   * Puts the parked messages with these ids, or else all of them, at the end of the backlog, and resolves to their
   * count. A message that was emitted and matched no group is routed by its topic again.
   */
  resendParked(group: string, ids?: readonly number[]): Promise<number> {
    return this.#groups.resolveParked(group, 'resend', ids)
  }

  /** Deletes the parked messages with these ids, or else all of them, and resolves to their count. */
  discardParked(group: string, ids?: readonly number[]): Promise<number> {
    return this.#groups.resolveParked(group, 'discard', ids)
  }

  /**
   * Deploys a workflow from an object, or from YAML or JSON text. A changed definition becomes a new version, and runs
   * that have already started stay on theirs.
   */
  deployWorkflow(
    workflow: WorkflowInput | string,
    options: { file?: string } = {},
  ): Promise<{ name: string; version: number }> {
    return this.#workflows.deploy(workflow, options)
  }

  /**
   * Retires a workflow, so that no new runs of it start until it is deployed again. The workflow is removed with its
   * last run.
   */
  async retireWorkflow(name: string): Promise<void> {
    await this.#context.operate({ type: 'retire', workflow: checkName(name, 'workflow') })
  }

  /** Lists the workflows in order of name: all of them, or the first `limit`. */
  async listWorkflows(options: { limit?: number } = {}): Promise<WorkflowSummary[]> {
    checkOptions(options, ['limit'], 'listWorkflows')
    return readAnswer(
      this.#context,
      { type: 'workflows' },
      { subject: 'listWorkflows', limit: checkLimit(options.limit, Infinity) },
    )
  }

  /** Returns one version of a workflow's definition, by default the latest. */
  async getWorkflow(name: string, version?: number): Promise<WorkflowView> {
    return this.#context.queryChecked({ type: 'workflow', name, version }, 'getWorkflow')
  }

  /**
   * Starts a run of a workflow's latest version, and resolves once the run is stored. To wait for its end, call
   * `result` on the run.
   */
  startRun(workflow: string, options?: StartRunOptions): Promise<StartedRun>
  /** Starts a run of a workflow from `defineWorkflow`, so that the compiler checks its input. */
  startRun<W extends WorkflowInput>(workflow: W | string, options?: StartRunOptions<InputOf<W>>): Promise<StartedRun>
  startRun(workflow: WorkflowInput | string, options: StartRunOptions = {}): Promise<StartedRun> {
    return this.#workflows.start(isWorkflow(workflow) ? workflow.workflow : workflow, options)
  }

  /** Returns the run with this id, with its tasks, data and history as they are now. */
  getRun(id: string): Promise<Run & RunView> {
    return this.#workflows.get(id)
  }

  /**
   * Sends a signal to a run, whose body becomes the output of a task with `waitFor: name`. A signal that comes early is
   * kept. `duplicate` is true if the run has had a signal with this name and `id` before, and this one had no effect.
   */
  signalRun(
    runId: string,
    name: string,
    body?: unknown,
    options: SignalRunOptions = {},
  ): Promise<{ duplicate: boolean }> {
    return signalRun(this.#context, { runId, name, body }, options)
  }

  /**
   * Creates a schedule that starts a run at each tick, or replaces its settings. Repeating the same settings changes
   * nothing, so an application can call this whenever it starts.
   */
  createSchedule(options: schedules.ScheduleOptions): Promise<void> {
    return schedules.createSchedule(this.#context, options)
  }

  /** Describes a schedule: its settings, its next tick, its last run, and any ticks that started nothing. */
  getSchedule(name: string): Promise<ScheduleView> {
    return schedules.getSchedule(this.#context, name)
  }

  /** Lists schedules in order of name. */
  listSchedules(options: schedules.ListSchedulesOptions = {}): Promise<ScheduleSummary[]> {
    return schedules.listSchedules(this.#context, options)
  }

  /** Stops a schedule's ticks until it is resumed. */
  pauseSchedule(name: string): Promise<void> {
    return schedules.controlSchedule(this.#context, 'pause', name)
  }

  /** Continues a paused schedule with its first tick from now on. */
  resumeSchedule(name: string): Promise<void> {
    return schedules.controlSchedule(this.#context, 'resume', name)
  }

  /** Starts a run of a schedule now, even if it is paused. Repeating an `id` returns the same run. */
  triggerSchedule(name: string, options: { id?: string } = {}): Promise<Run> {
    return schedules.triggerSchedule(this.#context, name, options, this.#platform.newKey())
  }

  /** Removes a schedule. The runs that it has started continue. */
  deleteSchedule(name: string): Promise<void> {
    return schedules.controlSchedule(this.#context, 'delete', name)
  }

  /** Lists runs, newest first. */
  listRuns(options: ListRunsOptions = {}): Promise<RunSummary[]> {
    return this.#workflows.list(options)
  }

  /**
   * Removes the ended runs that match, without waiting for their retention to pass, which frees their memory. Resolves
   * to their count.
   */
  removeRuns(options: RemoveRunsOptions = {}): Promise<number> {
    return this.#workflows.remove(options)
  }

  /** Migrates every live run of a workflow that has an older version, and reports those that do not fit. */
  migrateRuns(workflow: string, options: MigrateOptions = {}): Promise<MigratedRuns> {
    return migrateRuns(this.#context, workflow, options)
  }

  /**
   * Starts a worker, given a handler for each task by name. Resolves once the cluster has registered the worker and has
   * been told the results in its journal.
   */
  work<Input = unknown, Output = Outputs>(
    handlers: Record<string, Handler<Input, Output>>,
    options?: WorkOptions,
  ): Promise<Worker>
  /** Starts a worker for one workflow from `defineWorkflow`. Each of its tasks for workers must have a handler. */
  work<W extends WorkflowInput>(
    workflow: W,
    handlers: NoInfer<HandlersOf<W>>,
    options?: Omit<WorkOptions, 'workflow'>,
  ): Promise<Worker>
  work(first: unknown, second: object = {}, options: WorkOptions = {}): Promise<Worker> {
    return isWorkflow(first) ? this.#workflows.workFor(first, second, options) : this.#workflows.work(first, second)
  }

  /**
   * Returns how many attempts of each task are waiting for a worker and how many are running. Tasks with neither are
   * left out.
   */
  async backlog(tasks?: readonly string[]): Promise<Backlog[]> {
    return readAnswerDuringUpgrade(this.#context, { type: 'backlog', tasks: tasks as string[] | undefined }, 'backlog')
  }

  /** Lists the work items of a role, oldest first, whether they are claimed or not. */
  worklist(role: string, options: PageOptions = {}): Promise<WorkItem[]> {
    return this.#workflows.worklist(role, options)
  }

  /**
   * Returns a handle with which one person can claim and complete one work item, without listing the worklist first.
   */
  workItem(runId: string, task: string, person: string): Claim {
    return claimOf(this.#context, runId, task, person)
  }

  /** Gives the claim on a work item to a person, whoever has it now. This needs an admin's token. */
  reassign(runId: string, task: string, person: string, options: ReassignOptions = {}): Promise<void> {
    return reassign(this.#context, { run: runId, task, to: person }, options)
  }

  /**
   * Calls the listener with a role's work items, now and after each change. Returns a function that stops the watch.
   */
  watchWorklist(role: string, listener: (items: WorkItem[]) => void, options: WatchWorklistOptions = {}): () => void {
    return this.#workflows.watchWorklist(role, listener, options)
  }

  /**
   * Lists the open incidents, oldest first. An incident is a task that has used up its attempts and alternates, or
   * whose condition could not be evaluated.
   */
  incidents(options: PageOptions & { runId?: string } = {}): Promise<Incident[]> {
    return this.#workflows.incidents(options)
  }

  /**
   * Asks every node about itself, which works even without a leader. Pass `hash: false` to save the nodes from
   * computing their state hashes.
   */
  async status(options: { hash?: boolean } = {}): Promise<ClusterStatus> {
    checkOptions(options, ['hash'], 'status')
    this.#context.checkOpen()
    return clusterStatus(this.#context.connection.knownEndpoints, {
      clock: this.#context.clock,
      dial: this.#platform.dial,
      dialDelayMs: this.#platform.dialDelayMs,
      hash: options.hash === false ? false : undefined,
      access: this.#context.options.access,
      clientKey: this.#platform.newKey(),
    })
  }

  /**
   * Closes the client, and lets the process exit. Its group instances and workers first get up to 5 s to finish their
   * work. The client then completes the changes that it has submitted, and ends its waits, grants and enrolments.
   */
  close(): Promise<void> {
    const finishing = [this.#groups.leaveAll(), this.#workflows.stopAll()].flatMap((one) => one ?? [])
    return finishing.length > 0 ? Promise.all(finishing).then(() => this.#context.close()) : this.#context.close()
  }

  /** Closes the client at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }
}
