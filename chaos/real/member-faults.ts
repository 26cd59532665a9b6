// These faults change the cluster's members, using the same calls as `petrel member`.
import { provisionMember } from '../../src/setup/add-member.js'
import { folderStatusOf } from '../../src/storage/folder-status.js'
import type { FaultInstance } from './fault-instance.js'
import type { NodeProcess } from './node-process.js'

/** Adds a member. If no spare node is left, a member is removed first. */
export function grow(fault: FaultInstance): Promise<void> {
  const { nodePool } = fault.testbed
  return nodePool.exclusively(() =>
    fault.recordDuring(`from ${nodePool.members.length} members`, async () => {
      if (nodePool.spares.length === 0) await remove(fault, await fault.takeNode(0))
      await add(fault, fault.prng.pick(nodePool.spares))
    }),
  )
}

/** Removes a member. If the cluster is at its initial size, a member is added first. */
export function shrink(fault: FaultInstance, whom: 'any' | 'leader'): Promise<void> {
  const { nodePool } = fault.testbed
  return nodePool.exclusively(() =>
    fault.recordDuring(`from ${nodePool.members.length} members`, async () => {
      if (nodePool.members.length === nodePool.initialSize) await add(fault, fault.prng.pick(nodePool.spares))
      await remove(fault, await fault.takeNode(whom === 'leader' ? 1 : 0))
    }),
  )
}

export async function transfer(fault: FaultInstance): Promise<void> {
  const { nodePool, context } = fault.testbed
  const order = fault.prng.shuffled(nodePool.all)
  await fault.recordDuring('a hand-over', () =>
    nodePool
      .operate(async (admin) => {
        const { leader, members } = await admin.members()
        const successors = members.filter(({ id, state }) => state === 'voter' && id !== leader).map(({ id }) => id)
        const successor = order.find(({ name, available }) => available && successors.includes(name))
        return successor && admin.transferLeadership(successor.name)
      }, 'the leader did not hand over')
      .then((leader) => {
        fault.note(`${leader} leads`)
        context.recorder.count('hand-overs')
      }),
  )
}

async function add(fault: FaultInstance, node: NodeProcess): Promise<void> {
  const { nodePool, context } = fault.testbed
  const { name, endpoint, peer } = node.place
  const plan = {
    dir: context.reaper.folder,
    nodeAddress: { name, endpoint, peer },
    tls: false,
    tokens: false,
    aliases: [],
  }
  fault.note(`add ${name}`)
  await nodePool.operate(async (admin) => {
    const view = await admin.members()
    if (!view.members.some(({ id }) => id === name)) return provisionMember(admin, view, plan)
    // An earlier attempt added the member, but its response was lost and the new key with it. That member can never
    // start, so it is removed before the next attempt.
    await admin.removeMember(name)
    context.recorder.count('members removed because their admission went unanswered')
    return undefined
  }, `${name} was not added`)
  await nodePool.enter(node)
  await node.start()
  await nodePool.untilVoter(node)
  context.recorder.count('members added')
}

async function remove(fault: FaultInstance, node: NodeProcess): Promise<void> {
  const { nodePool, context } = fault.testbed
  const { name } = node
  fault.note(`remove ${name}${node === fault.testbed.leader ? ', which leads' : ''}`)
  node.mayExit = true
  await nodePool.operate(async (admin) => {
    if ((await admin.members()).members.some(({ id }) => id === name)) await admin.removeMember(name)
    return true
  }, `${name} was not removed`)
  const exit = await fault.waits.until(
    () => (node.running ? undefined : node.lastExit),
    `${name} did not stop after its removal`,
  )
  if (exit.status !== 0) fault.waits.fail('exits', exit.text)
  if (folderStatusOf(node.dataFolder).is !== 'removed') {
    fault.waits.fail('members', `${name} stopped, and its data folder does not say that it was removed`)
  }
  node.mayExit = false
  nodePool.leave(node)
  fault.release()
  context.recorder.count('members removed')
}
