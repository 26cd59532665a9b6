import type { ChannelView, QualityChanges } from '../api/channels.js'
import { operationSchema } from '../api/commands.js'
import { PetrelError } from '../api/errors.js'
import type { GroupFile, GroupSummary, GroupView, ParkedMessage } from '../api/groups.js'
import type { ParamChanges, Params, Protocol } from '../api/protocol.js'
import type { Backlog, Outputs, RunSummary, RunView, WorkflowSummary, WorkflowView } from '../api/runs.js'
import { validate } from '../api/validate.js'
import type { SessionCounts, SessionSummary, SessionView, WaitView } from '../api/views.js'
import type { WorkflowFile } from '../api/workflow.js'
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
import type { Grant } from './sessions/grant.js'
import { Holdable } from './sessions/holdable.js'
import { Participant } from './sessions/participant.js'
import {
  type Barrier,
  barrier,
  recipe,
  type RwLock,
  rwLock,
  semaphore,
  type SemaphoreOptions,
} from './sessions/recipes.js'
import type { ActionOf, ChannelOf, Frozen, ProtocolInput, RoleOf } from './sessions/typed.js'
import type { SessionListener } from './sessions/watches.js'
import { type ClusterStatus, clusterStatus } from './status.js'
import type { Handler, WorkOptions } from './workflows/handlers.js'
import { type Claim, claimOf, type Incident, type WorkItem } from './workflows/human-tasks.js'
import type { Run } from './workflows/run.js'
import type { Worker } from './workflows/worker.js'
import type {
  ListRunsOptions,
  PageOptions,
  RemoveRunsOptions,
  StartRunOptions,
  WatchWorklistOptions,
} from './workflows/workflows.js'
import { Workflows } from './workflows/workflows.js'

export interface CreateSessionOptions {
  /** Values for params that the protocol declares. */
  params?: Params
  /** What errors call the protocol's text. */
  file?: string
  /** Creates the session even if the bounded check finds a fault in the protocol. */
  force?: boolean
}

export interface ListWaitsOptions {
  /** Only the waits with this label. */
  label?: string
  /** Only the waits that ask for something in this session. */
  session?: string
  /** Also all waits of these leases, up to 1,000 of them, so that a chain of blockers can be followed. */
  alsoLeases?: number[]
  /** Only this many of the oldest. */
  limit?: number
}

declare const protocolType: unique symbol

/** A session's name, with the names of its protocol as types. */
export interface Session<P = Protocol> {
  readonly name: string
  readonly [protocolType]?: P
}

function nameOf(session: string | { name: string }): string {
  return checkName(typeof session === 'object' ? session?.name : session, 'session')
}

export class Client implements AsyncDisposable {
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

  /** A lock that needs no setting up. Its session, `lock/NAME`, exists while anyone holds it or waits. */
  lock(name: string): Holdable {
    return recipe(this.#context, 'lock', name)
  }

  semaphore(name: string, options: SemaphoreOptions): Holdable {
    return semaphore(this.#context, name, options)
  }

  /** Any number of readers, or one writer. */
  rwLock(name: string): RwLock {
    return rwLock(this.#context, name)
  }

  barrier(name: string, options: { parties: number }): Barrier {
    return barrier(this.#context, name, options)
  }

  election(name: string): Election {
    return election(this.#context, this.#platform, name)
  }

  /** An action of a session whose protocol has no roles. */
  action<P = Protocol>(session: string | Session<P>, action: ActionOf<NoInfer<P>>): Holdable {
    const sources = [{ target: () => ({ session: nameOf(session), action: checkName(action, 'action') }) }]
    return new Holdable(this.#context, () => sources)
  }

  /** One request for all of them: they are granted in one step under one fence, and none is held while it waits. */
  all(holdables: readonly Holdable[]): Holdable {
    return Holdable.all(this.#context, holdables)
  }

  /** Takes over all of a parked grant, under a new fence. */
  adopt(fence: number, options: { label?: string } = {}): Promise<Grant> {
    return new Holdable(this.#context, () => []).acquire({ ...options, adopt: fence })
  }

  /** Takes an object, or YAML or JSON text. Repeating it with the same protocol and params changes nothing. */
  async createSession<P extends ProtocolInput = Protocol>(
    name: string,
    protocol: P | string,
    options: CreateSessionOptions = {},
  ): Promise<Session<P>> {
    const session = checkName(name, 'session')
    checkOptions(options, ['params', 'file', 'force'], 'createSession')
    const query = definitionQuery('protocol', protocol, options)
    await this.#context.operate({ type: 'create', session, definition: await this.#context.query(query) })
    return { name }
  }

  /** By name: all, or the first `limit` that come `after` one name and have some text in theirs. */
  async listSessions(options: { contains?: string; after?: string; limit?: number } = {}): Promise<SessionSummary[]> {
    checkOptions(options, ['contains', 'after', 'limit'], 'listSessions')
    const { limit, ...filter } = options
    return readAnswer(
      this.#context,
      { ...filter, type: 'sessions' },
      { subject: 'listSessions', limit: checkLimit(limit, Infinity) },
    )
  }

  /** With `limits`, each list that is named holds only its oldest entries, and `counts` has the full lengths. */
  getSession(name: string): Promise<SessionView>
  getSession(name: string, limits: SessionLimits): Promise<SessionView & { counts: SessionCounts }>
  async getSession(name: string, limits?: SessionLimits): Promise<SessionView> {
    if (limits !== undefined) return readSessionStart(this.#context, checkSession(name), limits)
    return readAnswer(this.#context, { type: 'session', name: checkSession(name) }, { subject: 'getSession' })
  }

  /** `role` may be left out only where the protocol has no roles. */
  async enroll<P = Protocol>(
    session: string | Session<P>,
    who: { name: string; role?: RoleOf<NoInfer<P>> },
  ): Promise<Participant<ActionOf<P>, ChannelOf<P>>> {
    checkOptions(who, ['name', 'role'], 'enroll')
    validate(operationSchema, { type: 'enroll', session: nameOf(session), ...who }, 'enroll')
    return Participant.enroll(this.#context, nameOf(session), who.name, who.role)
  }

  /** Changes params of a running session. Nobody is evicted. Null gives a param its first value back. */
  async setParams(session: string, params: ParamChanges): Promise<void> {
    await this.#context.operate(validate(operationSchema, { type: 'set', session, params }, 'setParams'))
  }

  /** Ends its waits and enrolments and revokes its grants. The session goes when those have ended. */
  async closeSession(session: string): Promise<void> {
    await this.#context.operate({ type: 'close-session', session: checkSession(session) })
  }

  /** Reports what the session has now as events, and then all that happens, until the returned function is called. */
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

  /** Every waiter in the cluster, or those that the options pick, in order, and who stands in its way. */
  async listWaits(options: ListWaitsOptions = {}): Promise<WaitView[]> {
    checkOptions(options, ['label', 'session', 'alsoLeases', 'limit'], 'listWaits')
    const { limit, ...filter } = options
    return readWaits(this.#context, { ...filter, type: 'waits' }, checkLimit(limit, Infinity))
  }

  /**
   * Revokes a grant, or settles one that `onAbort: park` has left for an operator. `as` applies to this session alone.
   * What the grant holds in other sessions ends as its own `onAbort` says, or stays parked.
   */
  async releaseGrant(session: string, options: { fence: number; as: 'finish' | 'rollback' }): Promise<void> {
    await this.#context.operate(validate(operationSchema, { ...options, type: 'resolve', session }, 'releaseGrant'))
  }

  /** Each channel's qualities, and how far behind its receivers are. */
  async listChannels(session: string): Promise<ChannelView[]> {
    return readAnswer(
      this.#context,
      { type: 'channels', session: checkName(session, 'session') },
      { subject: 'listChannels' },
    )
  }

  /** Changes qualities mid-stream. Null gives one back the value that the protocol has. */
  async setChannel(session: string, channel: string, qualities: Frozen<QualityChanges>): Promise<void> {
    await this.#context.operate(
      validate(operationSchema, { type: 'set-channel', session, channel, qualities }, 'setChannel'),
    )
  }

  /** Takes an object, or YAML or JSON text. Repeating it with the same settings changes nothing. */
  createGroup(group: Frozen<GroupFile> | string, options: CreateGroupOptions = {}): Promise<{ name: string }> {
    return this.#groups.create(group, options)
  }

  /** Without `force`, only a group that has no messages and no instances. */
  async deleteGroup(group: string, options: { force?: boolean } = {}): Promise<void> {
    checkOptions(options, ['force'], 'deleteGroup')
    await this.#context.operate({
      type: 'delete-group',
      group: checkName(group, 'group'),
      force: options.force === true || undefined,
    })
  }

  /** By name: all, or the first `limit`. */
  async listGroups(options: { limit?: number } = {}): Promise<GroupSummary[]> {
    checkOptions(options, ['limit'], 'listGroups')
    return readAnswer(
      this.#context,
      { type: 'groups' },
      { subject: 'listGroups', limit: checkLimit(options.limit, Infinity) },
    )
  }

  getGroup<State = unknown>(name: string): Promise<GroupView<State>> {
    return this.#groups.get(name) as Promise<GroupView<State>>
  }

  /** Stores JSON or bytes for every group that the topic matches, in the order of the calls. It fails if none does. */
  publish(topic: string, body: unknown, options: PublishOptions = {}): Promise<{ id: number }> {
    return this.#groups.publish(topic, body, options)
  }

  joinGroup<State = unknown, Body = unknown>(group: string, options: JoinOptions<State, Body>): Promise<GroupInstance> {
    return this.#groups.join(group, options as JoinOptions)
  }

  /** Messages that used up their attempts, or were emitted and matched no group. By id: the first `limit` (1000) above `after`. */
  async listParked(group: string, options: { after?: number; limit?: number } = {}): Promise<ParkedMessage[]> {
    checkOptions(options, ['after', 'limit'], 'listParked')
    const after = options.after ? checkCount(options.after, 'after', Number.MAX_SAFE_INTEGER) : 0
    return this.#groups.listParked(group, after, checkLimit(options.limit))
  }

  /** Puts these, or all, at the end of the backlog and resolves to their count. Emitted ones are routed by topic again. */
  resendParked(group: string, ids?: readonly number[]): Promise<number> {
    return this.#groups.unpark(group, 'resend', ids)
  }

  discardParked(group: string, ids?: readonly number[]): Promise<number> {
    return this.#groups.unpark(group, 'discard', ids)
  }

  /** Takes an object, or YAML or JSON text. A change makes a new version, and live runs stay on theirs. */
  deployWorkflow(
    workflow: Frozen<WorkflowFile> | string,
    options: { file?: string } = {},
  ): Promise<{ name: string; version: number }> {
    return this.#workflows.deploy(workflow, options)
  }

  /** No more runs of it start until it is deployed again. It goes with its last run. */
  async retireWorkflow(name: string): Promise<void> {
    await this.#context.operate({ type: 'retire', workflow: checkName(name, 'workflow') })
  }

  /** By name: all, or the first `limit`. */
  async listWorkflows(options: { limit?: number } = {}): Promise<WorkflowSummary[]> {
    checkOptions(options, ['limit'], 'listWorkflows')
    return readAnswer(
      this.#context,
      { type: 'workflows' },
      { subject: 'listWorkflows', limit: checkLimit(options.limit, Infinity) },
    )
  }

  /** Without a version, the latest. */
  async getWorkflow(name: string, version?: number): Promise<WorkflowView> {
    return this.#context.queryChecked({ type: 'workflow', name, version }, 'getWorkflow')
  }

  startRun(workflow: string, options: StartRunOptions = {}): Promise<Run> {
    return this.#workflows.start(workflow, options)
  }

  /** The run, with its tasks, data and history as they are now. */
  getRun(id: string): Promise<Run & RunView> {
    return this.#workflows.get(id)
  }

  /** Newest first. */
  listRuns(options: ListRunsOptions = {}): Promise<RunSummary[]> {
    return this.#workflows.list(options)
  }

  /** Removes the ended runs that match before their retention has passed, which frees their memory. Returns how many. */
  removeRuns(options: RemoveRunsOptions = {}): Promise<number> {
    return this.#workflows.remove(options)
  }

  /** Takes a handler for each task, by name. Resolves once the cluster knows the worker, and has heard its journal. */
  work<Input = unknown, Output = Outputs>(
    handlers: Record<string, Handler<Input, Output>>,
    options: WorkOptions = {},
  ): Promise<Worker> {
    return this.#workflows.work(handlers, options)
  }

  /** For each task that has any, how many attempts wait for a worker and how many are running. */
  async backlog(tasks?: readonly string[]): Promise<Backlog[]> {
    return readAnswerDuringUpgrade(this.#context, { type: 'backlog', tasks: tasks as string[] | undefined }, 'backlog')
  }

  /** A role's items, claimed or not, oldest first. */
  worklist(role: string, options: PageOptions = {}): Promise<WorkItem[]> {
    return this.#workflows.worklist(role, options)
  }

  /** One item, by its run and task, for one person. */
  workItem(runId: string, task: string, person: string): Claim {
    return claimOf(this.#context, runId, task, person)
  }

  /** Gives the listener the role's items now and after each change, until the returned function is called. */
  watchWorklist(role: string, listener: (items: WorkItem[]) => void, options: WatchWorklistOptions = {}): () => void {
    return this.#workflows.watchWorklist(role, listener, options)
  }

  /** The tasks that have come to the end of their attempts and alternates, oldest first. */
  incidents(options: PageOptions & { runId?: string } = {}): Promise<Incident[]> {
    return this.#workflows.incidents(options)
  }

  /** `hash: false` spares busy nodes the work of a state hash. */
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

  /** Ends the client's waits, grants and enrolments, and lets the process exit. Its instances and workers first finish. */
  close(): Promise<void> {
    const finishing = [this.#groups.leaveAll(), this.#workflows.stopAll()].flatMap((one) => one ?? [])
    return finishing.length > 0 ? Promise.all(finishing).then(() => this.#context.close()) : this.#context.close()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }
}
