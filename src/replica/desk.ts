import { covers, type MemberChange, type Scope } from '../wire/admin.js'
import { PetrelError, quote } from '../wire/errors.js'
import type { Answers, Query } from '../wire/frames.js'
import type { ClusterView } from './cluster-view.js'
import type { Definitions } from './definitions.js'
import { type Caller, isRevoked, revoked } from './doorkeeper.js'
import { permitsChange } from './membership/changes.js'
import { Reader, type Recipient } from './reading/reader.js'
import type { Replica } from './replica.js'
import { newSecret } from './secrets.js'

export type Answer = Answers[keyof Answers]

/** Called once. `compute` throws the refusal, and need not be called if nobody is left to hear. */
export type Settle = (compute: () => Answer) => void

type Read = Exclude<Query, { type: 'status' | 'secret' | 'prepare' | 'change-members' }>

const failWith = (error: unknown) => (): never => {
  throw error
}

/** Answers the calls that need no lease, within the caller's scope. */
export class Desk {
  private readonly reader: Reader

  constructor(
    private readonly replica: Replica,
    private readonly view: ClusterView,
    private readonly definitions: Definitions,
  ) {
    this.reader = new Reader(replica)
  }

  /** Callers take turns, so each connection must have a `caller` object of its own. */
  ask(caller: Caller, query: Query, settle: Settle, recipient: Recipient): void {
    const { scope, token } = caller
    const refusal = refusalOf(scope, query)
    if (refusal) return settle(failWith(new PetrelError('FORBIDDEN', refusal)))
    switch (query.type) {
      case 'status':
        return settle(() => this.view.status(query.hash))
      case 'secret':
        return settle(newSecret)
      case 'prepare':
        return void this.definitions.prepare(query).then(
          (definition) => settle(() => definition),
          (error: unknown) => settle(failWith(error)),
        )
      case 'change-members':
        return this.whenCurrent(caller, settle, () => this.changeMembers(query.change, token, settle))
      default:
        return this.whenCurrent(caller, settle, () => this.read(caller, query, settle, recipient))
    }
  }

  /** The token is checked again after the wait, because a node that was behind may only then know of its revocation. */
  private whenCurrent(caller: Caller, settle: Settle, then: () => void): void {
    this.replica.read((current) => {
      if (isRevoked(this.replica.machine.tokens, caller)) settle(failWith(revoked()))
      else if (current) then()
      else settle(failWith(new PetrelError('UNAVAILABLE', 'no majority of the cluster confirmed the read')))
    })
  }

  private changeMembers(change: MemberChange, token: string | undefined, settle: Settle): void {
    const answer = (error?: PetrelError): void => {
      const admission = JSON.stringify(this.replica.raft.log.committedMembership)
      settle(error ? failWith(error) : () => ({ ...this.view.committed(), admission }))
    }
    this.replica.changeMembers(change, answer, token)
  }

  private read(caller: Caller, query: Read, settle: Settle, recipient: Recipient): void {
    if (query.type === 'members') return settle(() => this.view.committed())
    if (query.type === 'limits') return settle(() => this.replica.machine.settings.limits)
    const resolve = (answer: Answer): void => settle(() => answer)
    const request = { caller, recipient, resolve, reject: (error: unknown) => settle(failWith(error)) }
    if (query.type === 'page') return this.reader.readPage(request, query)
    if (query.type === 'workflow') return this.reader.readWorkflow(request, query.name, query.version)
    this.reader.readWhole(request, query)
  }
}

/** Lists, and the views of workflows, apply the scope as they are read. */
function refusalOf(scope: Scope, query: Query): string | undefined {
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
      return refusalOf(scope, query.of)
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
