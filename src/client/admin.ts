import type { ChangedMembers, LimitChanges, MemberChange, MembersView } from '../api/admin.js'
import { memberChangeSchema, memberNamed, type Scope, type TokenView } from '../api/admin.js'
import { operationSchema } from '../api/commands.js'
import { outcomeUnknown, PetrelError } from '../api/errors.js'
import type { Limits } from '../api/limits.js'
import { validate } from '../api/validate.js'
import { checkName } from './arguments.js'
import { Unanswered } from './connection/queries.js'
import type { ClientContext } from './context.js'
import { readAnswerDuringUpgrade } from './pages.js'
import type { ClusterStatus } from './status.js'

/** @internal */
export type Newcomer = Omit<Extract<MemberChange, { type: 'add' }>['member'], 'id'>

/** Running the cluster itself. All but the lists of members and limits need an admin's token, where tokens are needed. */
export class Admin {
  readonly #context: ClientContext
  readonly #status: () => Promise<ClusterStatus>

  /** @internal */
  constructor(context: ClientContext, status: () => Promise<ClusterStatus>) {
    this.#context = context
    this.#status = status
  }

  /** The members as a majority confirms them. */
  async members(): Promise<MembersView> {
    return this.#context.query({ type: 'members' })
  }

  /**
   * For the command line and the watchdog, which also make the newcomer's data folder.
   * @internal
   */
  addMember({ lastId }: MembersView, newcomer: Newcomer, replaces?: number): Promise<ChangedMembers> {
    return this.#change({ type: 'add', member: { ...newcomer, id: lastId + 1 }, replaces })
  }

  /** A leader hands over first. It is refused if the rest would have no majority that answers. */
  async removeMember(name: string): Promise<void> {
    await this.#change({ type: 'remove', member: memberNamed(await this.members(), name).memberId })
  }

  /** Without a name, to the voter with the longest log. Resolves to the new leader. */
  async transferLeadership(to?: string): Promise<string> {
    let view = await this.members()
    // The leader that confirmed the read may have gone since.
    while (view.leader === null) view = await this.members()
    const from = memberNamed(view, view.leader).memberId
    const target = to === undefined ? undefined : memberNamed(view, to).memberId
    return (await this.#change({ type: 'transfer', from, to: target })).leader ?? ''
  }

  /** The cluster keeps only a hash, so this is the one time that the secret is seen. */
  async createToken(name: string, scope: Scope): Promise<TokenView & { secret: string }> {
    const { secret, digest, id } = await this.#context.query({ type: 'secret' })
    await this.#context.operate(validate(operationSchema, { type: 'create-token', name, digest, scope }, 'createToken'))
    return { id, name, scope, secret }
  }

  async listTokens(): Promise<TokenView[]> {
    return readAnswerDuringUpgrade(this.#context, { type: 'tokens' }, 'listTokens')
  }

  /** A name revokes every token that has it. Their connections close at once, and their leases run out. */
  async revokeToken(nameOrId: string): Promise<void> {
    await this.#context.operate({ type: 'revoke-token', nameOrId: checkName(nameOrId, 'token') })
  }

  async limits(): Promise<Limits> {
    return this.#context.query({ type: 'limits' })
  }

  /** Null gives a limit its default back. Nothing that is already there is evicted. */
  async setLimits(limits: LimitChanges): Promise<void> {
    await this.#context.operate(validate(operationSchema, { type: 'set-limits', limits }, 'setLimits'))
  }

  /** Turns on the newest version that every member runs, for good. Resolves to that version. */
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
