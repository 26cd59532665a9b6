import type { MemberChange } from '../api/admin.js'
import { PetrelError, revoked } from '../api/errors.js'
import type { ListQuery, ListResults } from '../api/lists.js'
import { type Query, type QueryOf, type QueryResults, rulesOfQuery } from '../api/queries.js'
import { type Caller, isRevoked } from './authenticator.js'
import type { ChangeChecks } from './change-checks.js'
import type { ClusterView } from './cluster-view.js'
import type { Definitions } from './definitions.js'
import type { History } from './history/history.js'
import { Reader, type Recipient } from './reading/reader.js'
import type { ScheduleQueries } from './schedules/schedule-queries.js'
import { newSecret } from './secrets.js'
import { MACHINE_TYPE, type NodeReplica } from './state-machine.js'

export type Answer = QueryResults[keyof QueryResults]

/** Is called once for each query. `compute` returns the answer or throws the refusal, and is skipped if the caller has gone. */
export type Respond<Result = Answer> = (compute: () => Result) => void

/** Who has asked a query, and where its answer goes. */
interface Asker<Result> {
  caller: Caller
  recipient: Recipient
  respond: Respond<Result>
}

/** A handler for every query. Leaving one out, or responding with the wrong type of answer, fails to compile. */
type Handlers = { [Type in Query['type']]: (query: QueryOf<Type>, asker: Asker<QueryResults[Type]>) => void }

const failWith = (error: unknown) => (): never => {
  throw error
}

function respondLater<Result>(respond: Respond<Result>, answer: Promise<Result>): void {
  answer.then(
    (result) => respond(() => result),
    (error: unknown) => respond(failWith(error)),
  )
}

/** Adapts an asker to the `Reader`, which reports its result through `resolve` and `reject`. */
function toReadRequest<Result>({ caller, recipient, respond }: Asker<Result>) {
  const resolve = (answer: Result): void => respond(() => answer)
  return { caller, recipient, resolve, reject: (error: unknown) => respond(failWith(error)) }
}

/** Answers queries, with the scope and the consistency that their definitions in src/api declare. */
export class QueryHandler {
  private readonly reader: Reader

  private readonly readList = <List extends ListQuery>(query: List, asker: Asker<ListResults[List['type']]>): void =>
    this.reader.readWhole(toReadRequest(asker), query)

  private readonly handlers: Handlers = {
    status: ({ hash }, { respond }) => respond(() => this.view.status(hash)),
    secret: (_, { respond }) => respond(newSecret),
    prepare: (query, { respond }) => respondLater(respond, this.definitions.prepare(query)),
    'prepare-protocol': (query, { respond }) => respondLater(respond, this.definitions.prepareProtocol(query)),
    'session-update': (query, { respond }) => respondLater(respond, this.changeChecks.preview(query)),
    history: (query, { caller, respond }) =>
      respondLater(respond, this.history.read(query, caller.scope, caller.token)),
    members: (_, { respond }) => respond(() => this.view.committed()),
    'change-members': ({ change }, asker) => this.changeMembers(change, asker),
    limits: (_, { respond }) => respond(() => this.replica.machine.settings.limits),
    leader: ({ election }, { respond }) => respond(() => this.replica.machine.views.leaderOf(election)),
    workflow: ({ name, version }, asker) => this.reader.readWorkflow(toReadRequest(asker), name, version),
    schedule: ({ name }, asker) => this.withCalendar(asker, () => this.schedules.describe(asker.caller.scope, name)),
    'next-tick': (timing, asker) => this.withCalendar(asker, () => this.schedules.nextTick(timing)),
    'run-migration': ({ id, version }, asker) =>
      this.reader.readMigration(toReadRequest(asker), (views, scope) => views.ofRun(scope, id, version)),
    'workflow-migration': (query, asker) =>
      this.reader.readMigration(toReadRequest(asker), (views, scope) => views.ofWorkflow(scope, query)),
    page: (query, asker) => this.reader.readPage(toReadRequest(asker), query),
    usage: (query, asker) => this.reader.readUsage(toReadRequest(asker), query),
    sessions: this.readList,
    waits: this.readList,
    session: this.readList,
    channels: this.readList,
    groups: this.readList,
    group: this.readList,
    parked: this.readList,
    'parked-body': this.readList,
    tokens: this.readList,
    quotas: this.readList,
    workflows: this.readList,
    backlog: this.readList,
    schedules: this.readList,
    runs: this.readList,
    run: this.readList,
    worklist: this.readList,
    items: this.readList,
    incidents: this.readList,
  }

  constructor(
    private readonly replica: NodeReplica,
    private readonly view: ClusterView,
    private readonly definitions: Definitions,
    private readonly changeChecks: ChangeChecks,
    private readonly schedules: ScheduleQueries,
    private readonly history: History,
  ) {
    this.reader = new Reader(replica)
  }

  /** Callers take turns, so each connection must have a `caller` object of its own. */
  handle(caller: Caller, query: Query, respond: Respond, recipient: Recipient): void {
    const rules = rulesOfQuery(query)
    const refusal = caller.scope.kind === 'admin' ? undefined : rules.scope(caller.scope, query)
    if (refusal !== undefined) return respond(failWith(new PetrelError('FORBIDDEN', `the token ${refusal}`)))
    const handler = this.handlers[query.type] as (query: Query, asker: Asker<Answer>) => void
    const answer = (): void => handler(query, { caller, recipient, respond })
    if (rules.consistency === 'local') answer()
    else this.whenCurrent(caller, respond, answer)
  }

  /** Answers a query that may read a cron line. The work is left out if the caller has gone when its turn comes. */
  private withCalendar<Result>({ caller, recipient, respond }: Asker<Result>, compute: () => Result): void {
    this.schedules.inTurn(caller, () =>
      respond(recipient.isOpen() ? compute : failWith(new PetrelError('UNAVAILABLE', 'the connection has closed'))),
    )
  }

  /** The token is checked again after the wait, because a node that was behind may only then know of its revocation. */
  private whenCurrent(caller: Caller, respond: Respond, then: () => void): void {
    this.replica.read((current) => {
      if (isRevoked(this.replica.machine.tokens, caller)) respond(failWith(revoked()))
      else if (current) then()
      else respond(failWith(new PetrelError('UNAVAILABLE', 'no majority of the cluster confirmed the read')))
    })
  }

  private changeMembers(change: MemberChange, { caller, respond }: Asker<QueryResults['change-members']>): void {
    const answer = (error?: PetrelError): void => {
      if (error) return respond(failWith(error))
      if (change.type === 'transfer') this.recordTransfer(change, caller)
      // The answer is made now, because the leader may be gone by the time that a slow connection can take it.
      const admission = JSON.stringify(this.replica.raft.log.committedMembership)
      const changed = { ...this.view.committed(), admission }
      respond(() => changed)
    }
    this.replica.changeMembers(change, answer, caller.token)
  }

  /** A transfer of leadership has no log entry of its own, so the node that was asked proposes its record afterwards. */
  private recordTransfer(change: MemberChange, { token }: Caller): void {
    const { machine, raft } = this.replica
    const command = MACHINE_TYPE.commandFor(machine, change, raft.log.membership.members, token)
    if (command) this.replica.submit(command)
  }
}
