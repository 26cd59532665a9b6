// These faults change the cluster's members, using the same calls as `petrel member`.
import { addNewcomer } from '../../src/setup/newcomer.js'
import { conditionOf } from '../../src/storage/condition.js'
import type { NodeSubject } from './node-subject.js'
import type { Strike } from './strike.js'

/** Adds a member. If no spare node is left, a member is removed first. */
export function grow(strike: Strike): Promise<void> {
  const { roster } = strike.testbed
  return roster.inTurn(() =>
    strike.lasting(`from ${roster.members.length} members`, async () => {
      if (roster.spares.length === 0) await remove(strike, await strike.takeNode(0))
      await add(strike, strike.dice.pick(roster.spares))
    }),
  )
}

/** Removes a member. If the cluster is at its initial size, a member is added first. */
export function shrink(strike: Strike, whom: 'any' | 'leader'): Promise<void> {
  const { roster } = strike.testbed
  return roster.inTurn(() =>
    strike.lasting(`from ${roster.members.length} members`, async () => {
      if (roster.members.length === roster.foundingSize) await add(strike, strike.dice.pick(roster.spares))
      await remove(strike, await strike.takeNode(whom === 'leader' ? 1 : 0))
    }),
  )
}

export async function transfer(strike: Strike): Promise<void> {
  const { roster, surroundings } = strike.testbed
  const order = strike.dice.shuffled(roster.all)
  await strike.lasting('a hand-over', () =>
    roster
      .operate(async (admin) => {
        const { leader, members } = await admin.members()
        const heirs = members.filter(({ id, state }) => state === 'voter' && id !== leader).map(({ id }) => id)
        const heir = order.find(({ name, available }) => available && heirs.includes(name))
        return heir && admin.transferLeadership(heir.name)
      }, 'the leader did not hand over')
      .then((leader) => {
        strike.note(`${leader} leads`)
        surroundings.recorder.count('hand-overs')
      }),
  )
}

async function add(strike: Strike, node: NodeSubject): Promise<void> {
  const { roster, surroundings } = strike.testbed
  const { name, endpoint, peer } = node.place
  const plan = {
    dir: surroundings.janitor.folder,
    place: { name, endpoint, peer },
    tls: false,
    tokens: false,
    aliases: [],
  }
  strike.note(`add ${name}`)
  await roster.operate(async (admin) => {
    const view = await admin.members()
    if (!view.members.some(({ id }) => id === name)) return addNewcomer(admin, view, plan)
    // An earlier attempt added the member, but its response was lost and the new key with it. That member can never
    // start, so it is removed before the next attempt.
    await admin.removeMember(name)
    surroundings.recorder.count('members removed because their admission went unanswered')
    return undefined
  }, `${name} was not added`)
  await roster.enter(node)
  await node.start()
  await roster.untilVoter(node)
  surroundings.recorder.count('members added')
}

async function remove(strike: Strike, node: NodeSubject): Promise<void> {
  const { roster, surroundings } = strike.testbed
  const { name } = node
  strike.note(`remove ${name}${node === strike.testbed.leader ? ', which leads' : ''}`)
  node.mayExit = true
  await roster.operate(async (admin) => {
    if ((await admin.members()).members.some(({ id }) => id === name)) await admin.removeMember(name)
    return true
  }, `${name} was not removed`)
  const exit = await strike.patience.until(
    () => (node.running ? undefined : node.lastExit),
    `${name} did not stop after its removal`,
  )
  if (exit.status !== 0) strike.patience.fail('exits', exit.text)
  if (conditionOf(node.dataFolder).is !== 'removed') {
    strike.patience.fail('members', `${name} stopped, and its data folder does not say that it was removed`)
  }
  node.mayExit = false
  roster.leave(node)
  strike.release()
  surroundings.recorder.count('members removed')
}
