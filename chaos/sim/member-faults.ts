import type { Fault, Repair, Target } from './fault.js'

/** This many concurrent admin calls are enough for competing changes to meet at one leader, or at two. */
const MOST_AT_ONCE = 3
/** A gentle run keeps at least this many voters, so that the cluster can tolerate the loss of one. */
const FEWEST_GENTLE_VOTERS = 3

function errand(begin: (target: Target) => Promise<boolean> | undefined): Fault {
  return (target): Repair | undefined => {
    const { operator, cluster, bite } = target
    const call = operator.errands.underWay < MOST_AT_ONCE ? begin(target) : undefined
    call?.then(
      (worked) => worked && bite(),
      (error: unknown) => cluster.timeline.fail(error),
    )
    return call && (() => undefined)
  }
}

/** These faults are an operator's admin calls. Each counts as effective if the cluster acknowledges it. */
export const MEMBER_FAULTS = {
  'add-member': errand(({ operator, dice }) => {
    const { freeNames } = operator
    return freeNames.length > 0 ? operator.add(dice.pick(freeNames)) : undefined
  }),
  'remove-member': errand(({ operator, cluster, dice, node, gentle }) => {
    const { members, voters } = cluster.membership
    const { name } = dice.chance(0.7) ? node : dice.pick(members)
    if (gentle && voters.length <= FEWEST_GENTLE_VOTERS) return undefined
    return operator.survives({ removal: name }) ? operator.remove(name) : undefined
  }),
  transfer: errand(({ operator, cluster, dice }) =>
    operator.transfer(dice.chance(0.3) ? undefined : dice.pick(cluster.membership.members).name),
  ),
} satisfies Record<string, Fault>
