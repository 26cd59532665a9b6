import type { Fault, Repair, Target } from './fault.js'

/** This many concurrent admin calls are enough for competing changes to meet at one leader, or at two. */
const MAX_CONCURRENT_CALLS = 3
/** A gentle run keeps at least this many voters, so that the cluster can tolerate the loss of one. */
const MIN_GENTLE_VOTERS = 3

function adminFault(begin: (target: Target) => Promise<boolean> | undefined): Fault {
  return (target): Repair | undefined => {
    const { operator, cluster, tookEffect } = target
    const call = operator.adminCalls.underWay < MAX_CONCURRENT_CALLS ? begin(target) : undefined
    call?.then(
      (worked) => worked && tookEffect(),
      (error: unknown) => cluster.eventLoop.fail(error),
    )
    return call && (() => undefined)
  }
}

/** These faults are an operator's admin calls. Each counts as effective if the cluster acknowledges it. */
export const MEMBER_FAULTS = {
  'add-member': adminFault(({ operator, prng }) => {
    const { freeNames } = operator
    return freeNames.length > 0 ? operator.add(prng.pick(freeNames)) : undefined
  }),
  'remove-member': adminFault(({ operator, cluster, prng, node, gentle }) => {
    const { members, voters } = cluster.membership
    const { name } = prng.chance(0.7) ? node : prng.pick(members)
    if (gentle && voters.length <= MIN_GENTLE_VOTERS) return undefined
    return operator.survives({ removal: name }) ? operator.remove(name) : undefined
  }),
  transfer: adminFault(({ operator, cluster, prng }) =>
    operator.transfer(prng.chance(0.3) ? undefined : prng.pick(cluster.membership.members).name),
  ),
} satisfies Record<string, Fault>
