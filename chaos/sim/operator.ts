import type { Member, MemberId } from '../../src/raft/types.js'
import { AdminCalls } from './admin-calls.js'
import type { SimCluster } from './cluster.js'
import type { SimNode } from './node.js'
import { SimWatchdog } from './watchdog.js'

const MAX_START_DELAY_MS = 2000

/**
 * Acts as the cluster's operator: it changes the members, and knows whether the cluster can tolerate a further loss.
 * Each change resolves to whether it was acknowledged.
 */
export class SimOperator {
  readonly adminCalls: AdminCalls
  readonly watchdog: SimWatchdog
  private readonly adding = new Set<string>()
  private readonly removing: string[] = []

  /** `names` lists every name that a member may have. */
  constructor(
    private readonly cluster: SimCluster,
    private readonly names: string[],
    note: (event: string) => void = () => undefined,
  ) {
    this.adminCalls = new AdminCalls(cluster, note)
    this.watchdog = new SimWatchdog(cluster, this.adminCalls)
  }

  get freeNames(): string[] {
    const { nodes, membership } = this.cluster
    const taken = [...nodes, ...membership.members].map(({ name }) => name)
    return this.names.filter((name) => !taken.includes(name) && !this.isExpected(name))
  }

  /**
   * Lists the reasons why the cluster is not yet stable. In a stable cluster every member is a voter and no other node
   * runs.
   */
  get unsettled(): string[] {
    const { nodes, membership } = this.cluster
    const { members, voters, outgoing, revision } = membership
    const named = (some: { name: string }[], state: string): string[] => some.map(({ name }) => `${name} ${state}`)
    const unsure = nodes.filter(({ up, replica }) => !up || replica.raft.log.membership.revision !== revision)
    const learners = members.filter(({ id }) => !voters.includes(id))
    return [
      ...(this.adminCalls.underWay + this.adding.size > 0 ? ['an admin call'] : []),
      ...(outgoing.length > 0 ? ['a joint membership'] : []),
      ...[...this.watchdog.replacing].map((name) => `${name} not replaced`),
      ...named(
        nodes.filter(({ isSuspect }) => isSuspect),
        'damaged and not taken out',
      ),
      ...named(this.removedNodes, 'removed and running'),
      ...named(unsure, 'on another membership'),
      ...named(learners, 'without a vote'),
    ]
  }

  async add(name: string): Promise<boolean> {
    const { cluster, adminCalls } = this
    this.adding.add(name)
    const found = await adminCalls.run(`add ${name}`, async (admin) =>
      adminCalls.admit(admin, await admin.members(), name),
    )
    if (found) await cluster.eventLoop.sleep(cluster.prng.scale(1, MAX_START_DELAY_MS)).then(found)
    this.adding.delete(name)
    return found !== undefined
  }

  async remove(name: string): Promise<boolean> {
    this.removing.push(name)
    const done = await this.adminCalls.run(`remove ${name}`, (admin) => admin.removeMember(name).then(() => true))
    this.removing.splice(this.removing.indexOf(name), 1)
    return done ?? false
  }

  async transfer(to?: string): Promise<boolean> {
    const { term } = this.cluster.lastCommitted
    const leader = await this.adminCalls.run(`transfer to ${to ?? 'any'}`, (admin) => admin.transferLeadership(to))
    if (leader !== undefined) this.adminCalls.checks.transferred(to ?? leader, term)
    return leader !== undefined
  }

  /**
   * Returns whether every membership that may take effect would keep a majority, if this node were also lost or this
   * name also removed.
   */
  survives(further: { loss?: SimNode; removal?: string }): boolean {
    const { cluster, removing, adminCalls } = this
    const isLost = (id: MemberId): boolean => id === further.loss?.id || cluster.isLost(id)
    const mayLeave = ({ id, name }: Member): boolean =>
      name === further.removal || removing.includes(name) || adminCalls.checks.mayBeRemoved(id)
    return cluster.possibleMemberships.every(({ members, voters, outgoing }) => {
      // Lost learners count too, because a learner may still be promoted on the strength of what it had acknowledged.
      const lost = members.filter(({ id }) => isLost(id)).length
      const sound = members.filter((member) => !isLost(member.id) && !mayLeave(member))
      const holds = (half: MemberId[]): boolean => sound.filter(({ id }) => half.includes(id)).length > lost
      return lost === 0 || (holds(voters) && (outgoing.length === 0 || holds(outgoing)))
    })
  }

  /** Performs the repairs that the manual leaves to a human operator. */
  repairManually(): void {
    const { nodes, membership, eventLoop } = this.cluster
    // A removed node is stopped by hand if all the members that it knows have gone too, since nobody can then notify
    // it.
    for (const node of this.removedNodes) {
      const known = node.replica.raft.log.committedMembership.members
      if (!known.some(({ id }) => membership.voters.includes(id))) node.end('removed')
    }
    // A node whose state a snapshot has corrected is restarted. The consistency check remembers the hashes from before
    // the snapshot, so until a restart the node might still stop.
    for (const node of nodes) if (node.hasDiverged && !node.differs) void node.restart()
    if (this.adminCalls.underWay > 0) return
    // An addition with an unknown outcome may have left a learner that has no node, and such a learner is removed.
    // Removal goes by name, so a member that is being added or replaced must not be mistaken for one.
    const stray = membership.members.find(
      ({ name }) => !nodes.some((node) => node.name === name) && !this.isExpected(name),
    )
    if (stray) this.remove(stray.name).catch((error: unknown) => eventLoop.fail(error))
  }

  private get removedNodes(): SimNode[] {
    const { nodes, membership } = this.cluster
    return nodes.filter((node) => !membership.members.some(({ id }) => id === node.id))
  }

  private isExpected(name: string): boolean {
    return this.adding.has(name) || this.watchdog.replacing.has(name)
  }
}
