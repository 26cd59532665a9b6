import { covers, type MemberChange, type Scope } from '../api/admin.js'
import { PetrelError, quote, revoked } from '../api/errors.js'
import type { QueryResults, Query } from '../api/frames.js'
import { permitsChange } from '../replica/membership/changes.js'
import type { Replica } from '../replica/replica.js'
import { type Caller, isRevoked } from './authenticator.js'
import type { ClusterView } from './cluster-view.js'
import type { Definitions } from './definitions.js'
import { Reader, type Recipient } from './reading/reader.js'
import { newSecret } from './secrets.js'

export type Answer = QueryResults[keyof QueryResults]

/** Called once. `compute` throws the refusal, and need not be called if nobody is left to hear. */
export type Respond = (compute: () => Answer) => void

type Read = Exclude<Query, { type: 'status' | 'secret' | 'prepare' | 'change-members' }>

const failWith = (error: unknown) => (): never => {
  throw error
}

/** Answers the calls that need no lease, within the caller's scope. */
export class QueryHandler {
  private readonly reader: Reader

  constructor(
    private readonly replica: Replica,
    private readonly view: ClusterView,
    private readonly definitions: Definitions,
  ) {
    this.reader = new Reader(replica)
  }

  /** Callers take turns, so each connection must have a `caller` object of its own. */
  handle(caller: Caller, query: Query, respond: Respond, recipient: Recipient): void {
    const { scope, token } = caller
    const refusal = forbiddenReason(scope, query)
    if (refusal) return respond(failWith(new PetrelError('FORBIDDEN', refusal)))
    switch (query.type) {
      case 'status':
        return respond(() => this.view.status(query.hash))
      case 'secret':
        return respond(newSecret)
      case 'prepare':
        return void this.definitions.prepare(query).then(
          (definition) => respond(() => definition),
          (error: unknown) => respond(failWith(error)),
        )
      case 'change-members':
        return this.whenCurrent(caller, respond, () => this.changeMembers(query.change, token, respond))
      default:
        return this.whenCurrent(caller, respond, () => this.read(caller, query, respond, recipient))
    }
  }

  /** The token is checked again after the wait, because a node that was behind may only then know of its revocation. */
  private whenCurrent(caller: Caller, respond: Respond, then: () => void): void {
    this.replica.read((current) => {
      if (isRevoked(this.replica.machine.tokens, caller)) respond(failWith(revoked()))
      else if (current) then()
      else respond(failWith(new PetrelError('UNAVAILABLE', 'no majority of the cluster confirmed the read')))
    })
  }

  private changeMembers(change: MemberChange, token: string | undefined, respond: Respond): void {
    const answer = (error?: PetrelError): void => {
      const admission = JSON.stringify(this.replica.raft.log.committedMembership)
      respond(error ? failWith(error) : () => ({ ...this.view.committed(), admission }))
    }
    this.replica.changeMembers(change, answer, token)
  }

  private read(caller: Caller, query: Read, respond: Respond, recipient: Recipient): void {
    if (query.type === 'members') return respond(() => this.view.committed())
    if (query.type === 'limits') return respond(() => this.replica.machine.settings.limits)
    const resolve = (answer: Answer): void => respond(() => answer)
    const request = { caller, recipient, resolve, reject: (error: unknown) => respond(failWith(error)) }
    if (query.type === 'page') return this.reader.readPage(request, query)
    if (query.type === 'workflow') return this.reader.readWorkflow(request, query.name, query.version)
    this.reader.readWhole(request, query)
  }
}

/** Lists, and the views of workflows, apply the scope as they are read. */
function forbiddenReason(scope: Scope, query: Query): string | undefined {
  if (scope.kind === 'admin') return undefined
  const unlessCovered = (name: string): string | undefined =>
    covers(scope, name) ? undefined : `the token does not cover ${quote(name)}`
  switch (query.type) {
    case 'status':
    case 'members':
    case 'limits':
    case 'sessions':
    case 'waits':
    case 'groups':
    case 'workflows':
    case 'workflow':
    case 'runs':
    case 'run':
    case 'worklist':
    case 'incidents':
    case 'backlog':
      return undefined
    case 'page':
      return forbiddenReason(scope, query.of)
    case 'session':
    case 'group':
      return unlessCovered(query.name)
    case 'channels':
      return unlessCovered(query.session)
    case 'parked':
      return unlessCovered(query.group)
    case 'prepare':
      return scope.kind === 'client' ? undefined : 'the token may only read'
    case 'change-members':
      return permitsChange(scope, query.change) ? undefined : "the token is not an admin's"
    case 'secret':
    case 'tokens':
      return "the token is not an admin's"
  }
}
