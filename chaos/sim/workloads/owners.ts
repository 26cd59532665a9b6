import type { SimUser } from '../user.js'
import { check } from '../violation.js'
import type { WorkloadContext, Workload } from './workload.js'

const SESSION = 'owned'

/** Each client slot has an owner's name, which is shared by the processes that fill that slot one after another. */
export function owners({ users }: WorkloadContext): Workload {
  /** For each owner, the fence that it was given and has not begun to release. */
  const kept = new Map<string, number>()
  const working = new Map<string, SimUser>()

  async function takeTurn(user: SimUser, owner: string): Promise<boolean> {
    const before = kept.get(owner)
    const asked = user.client.action(SESSION, 'keep').acquire({ ...user.waitOptions(), owner })
    // A request from the slot's previous process may arrive late, and take the grant over.
    const outcome = await user.call(`keep as ${owner}`, asked, ['REVOKED'])
    if (!outcome.ok || working.get(owner) !== user) return false
    const { fence } = outcome.value
    check((before ?? fence) === fence, 'an owned hold lasts', () => `${owner} had fence ${before}, and now ${fence}`)
    if (user.prng.chance(0.6)) kept.set(owner, fence)
    else {
      kept.delete(owner)
      await user.call(`release ${fence}`, outcome.value.release())
    }
    return true
  }

  return {
    protocols: { [SESSION]: { protocol: 'owned', places: { desks: users }, actions: { keep: { hold: 'desks' } } } },
    mayRunTogether: (actions) => actions.length <= users,

    checkSession({ holders }) {
      const all = (): string => JSON.stringify(holders)
      // A released grant stays, marked as revoked, until the earlier holders from whom it was taken over have heard of
      // that.
      const live = holders.filter(({ revoked }) => !revoked)
      check(new Set(live.map(({ owner }) => owner)).size === live.length, 'an owner has one hold', all)
      for (const [owner, fence] of kept) {
        const stays = live.some((holder) => holder.owner === owner && holder.fence === fence)
        check(stays, 'an owned hold lasts', () => `${owner} has lost fence ${fence}`)
      }
    },

    async step(user) {
      const owner = `seat-${user.clientSlot}`
      const other = working.get(owner)
      if (other && other.host.number >= user.host.number) return false
      working.set(owner, user)
      return takeTurn(user, owner).finally(() => working.get(owner) === user && working.delete(owner))
    },
  }
}
