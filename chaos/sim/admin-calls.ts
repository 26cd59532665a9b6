import type { MemberChange } from '../../src/api/admin.js'
import { type ErrorCode, PetrelError } from '../../src/api/errors.js'
import type { ClientMessage } from '../../src/api/frames.js'
import type { MembersView } from '../../src/api/views/cluster.js'
import type { Admin } from '../../src/client/admin.js'
import { connectOn } from '../../src/client/connect.js'
import { MembershipRequestChecks } from './checks/membership-requests.js'
import type { SimCluster } from './cluster.js'
import { addressesOf } from './node.js'
import { check } from './violation.js'

const REFUSALS: ErrorCode[] = ['UNAVAILABLE', 'FORBIDDEN', 'NOT_FOUND', 'INVALID']
/**
 * This TTL is no longer than any workload's, so that a lease which an admin client could not close expires before the
 * final checks.
 */
const TTL_MS = 1000

/** Runs admin calls as the command line does, each in a client process of its own. */
export class AdminCalls {
  readonly checks: MembershipRequestChecks
  readonly counts = { refusals: 0, doubts: 0 }
  underWay = 0
  private keys = 0

  constructor(
    private readonly cluster: SimCluster,
    private readonly note: (event: string) => void,
  ) {
    this.checks = new MembershipRequestChecks(cluster)
  }

  /** Connects a new client and runs `work` with it. Resolves to undefined if a call failed with a documented error. */
  async run<T>(what: string, work: (admin: Admin) => Promise<T>): Promise<T | undefined> {
    const { cluster, checks } = this
    const { prng } = cluster
    const host = cluster.newHost()
    let change: MemberChange | undefined
    host.drops = ({ toClient, text }) => {
      for (const message of toClient ? [] : (JSON.parse(text) as ClientMessage[])) {
        if (!change && message.type === 'query' && message.query.type === 'change-members')
          checks.sent((change = message.query.change))
      }
      return false
    }
    // Some admin clients are pinned to one node. That node forwards the request to each leader in turn, so the client
    // learns of every refusal late.
    const nodes = prng.shuffled(cluster.nodes).slice(0, prng.pick([1, Infinity]))
    const options = { endpoints: nodes.map(({ endpoint }) => endpoint), discover: nodes.length > 1 }
    this.underWay++
    this.note(`c${host.number} sets out to ${what}`)
    try {
      const client = await connectOn(host, { ...options, ttl: TTL_MS, retryFor: prng.pick([500, 5000, 10_000]) })
      const result = await work(client.admin).finally(() => client.close())
      if (change) checks.acknowledged(change)
      this.note(`c${host.number} ${what}: ok`)
      return result
    } catch (error) {
      if (!(error instanceof PetrelError)) throw error
      this.note(`c${host.number} ${what}: ${error.code}, ${error.message}`)
      this.failed(what, error, change)
      return undefined
    } finally {
      this.underWay--
    }
  }

  /** Adds a member, and resolves to a function that creates and starts its node. */
  async admit(admin: Admin, view: MembersView, name: string, replaces?: number): Promise<() => void> {
    const newcomer = { name, key: `newcomer-${++this.keys}`, ...addressesOf(name) }
    const { admission } = await admin.addMember(view, newcomer, replaces)
    return () => void this.cluster.join(view.lastId + 1, admission)
  }

  private failed(what: string, error: PetrelError, change: MemberChange | undefined): void {
    if (error.code === 'OUTCOME_UNKNOWN') return void this.counts.doubts++
    check(REFUSALS.includes(error.code), 'a call fails only as documented', () => `${what}: ${String(error)}`)
    if (!change) return
    this.counts.refusals++
    this.checks.refused(change)
  }
}
