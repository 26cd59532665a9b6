import type { LimitChanges, MemberChange } from '../api/admin.js'
import { memberChangeSchema, memberNamed, type Scope } from '../api/admin.js'
import { validateOperation } from '../api/operations.js'
import { outcomeUnknown, PetrelError } from '../api/errors.js'
import type { Limits } from '../api/limits.js'
import { validate } from '../api/validate.js'
import type { ChangedMembers, MembersView, TokenView } from '../api/views/cluster.js'
import { checkName } from './arguments.js'
import { Unanswered } from './connection/queries.js'
import type { ClientContext } from './context.js'
import { readAnswerDuringUpgrade } from './pages.js'
import type { ClusterStatus } from './status.js'

/** @internal */
export type Newcomer = Omit<Extract<MemberChange, { type: 'add' }>['member'], 'id'>

/**
 * Administers the cluster itself. On a cluster that requires tokens, every call but `members` and `limits` needs an
 * admin token.
 */
export class Admin {
  readonly #context: ClientContext
  readonly #status: () => Promise<ClusterStatus>

  /** @internal */
  constructor(context: ClientContext, status: () => Promise<ClusterStatus>) {
    this.#context = context
    this.#status = status
  }

  /** Returns the cluster's members and its leader, as a majority confirms them. */
  async members(): Promise<MembersView> {
    return this.#context.query({ type: 'members' })
  }

  /**
   * Adds a learner. Only the command line and the watchdog call this, because they also create the new member's data
   * folder.
   * @internal
   */
  addMember({ lastId }: MembersView, newcomer: Newcomer, replaces?: number): Promise<ChangedMembers> {
    return this.#change({ type: 'add', member: { ...newcomer, id: lastId + 1 }, replaces })
  }

  /**
   * Removes a member. A leader first hands its leadership over. The call is refused if too few of the remaining members
   * answer to form a majority.
   */
  async removeMember(name: string): Promise<void> {
    await this.#change({ type: 'remove', member: memberNamed(await this.members(), name).memberId })
  }

  /**
   * Hands the leadership to the named voter, or else to the voter with the longest log. Resolves to the new leader's
   * name.
   */
  async transferLeadership(to?: string): Promise<string> {
    let view = await this.members()
    // The view may name no leader, if the leader that confirmed the read has gone since.
    while (view.leader === null) view = await this.members()
    const from = memberNamed(view, view.leader).memberId
    const target = to === undefined ? undefined : memberNamed(view, to).memberId
    return (await this.#change({ type: 'transfer', from, to: target })).leader ?? ''
  }

  /**
   * Creates an access token. The cluster keeps only a hash of the secret, so this is the only time that you can see it.
   */
  async createToken(name: string, scope: Scope): Promise<TokenView & { secret: string }> {
    const { secret, digest, id } = await this.#context.query({ type: 'secret' })
    await this.#context.operate(validateOperation({ type: 'create-token', name, digest, scope }, 'createToken'))
    return { id, name, scope, secret }
  }

  /** Lists the access tokens, without their secrets. */
  async listTokens(): Promise<TokenView[]> {
    return readAnswerDuringUpgrade(this.#context, { type: 'tokens' }, 'listTokens')
  }

  /**
   * Revokes the token with this id, or every token with this name. Their connections close at once, and their leases
   * run out.
   */
  async revokeToken(nameOrId: string): Promise<void> {
    await this.#context.operate({ type: 'revoke-token', nameOrId: checkName(nameOrId, 'token') })
  }

  /** Returns the present value of each limit that can be changed. */
  async limits(): Promise<Limits> {
    return this.#context.query({ type: 'limits' })
  }

  /** Changes limits. Null resets a limit to its default. Lowering a limit evicts nothing that already exists. */
  async setLimits(limits: LimitChanges): Promise<void> {
    await this.#context.operate(validateOperation({ type: 'set-limits', limits }, 'setLimits'))
  }

  /**
   * Turns on the newest cluster version that every member supports, and resolves to it. Every member must answer. This
   * cannot be undone.
   */
  async upgrade(): Promise<number> {
    const { nodes } = await this.#status()
    const unknown = nodes.filter(({ version }) => version === null).map(({ id }) => id)
    if (unknown.length > 0) {
      throw new PetrelError('UNAVAILABLE', `every member must say what it runs, and ${unknown.join(', ')} did not`)
    }
    const version = Math.min(...nodes.map((node) => node.version ?? 0))
    await this.#context.operate({ type: 'upgrade', version })
    return version
  }

  async #change(change: MemberChange): Promise<ChangedMembers> {
    validate(memberChangeSchema, change, 'the change of members')
    return this.#context.query({ type: 'change-members', change }).catch((error: unknown) => {
      throw error instanceof Unanswered ? outcomeUnknown(error.message) : error
    })
  }
}
