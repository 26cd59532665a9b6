// A lecture on three real node processes, whose leader is killed while a student has the floor.
import assert from 'node:assert/strict'
import { readFile } from 'node:fs/promises'
import { eventually } from '#chaos/process/child.js'
import { onCluster, say } from './stage.js'

async function lecture({ cluster, newClient }) {
  const observer = await newClient()
  const floor = async () => {
    const { holders, waiters } = await observer.getSession('cs101')
    const holder = holders.map(({ participant, fence }) => `${participant} (fence ${fence})`).join()
    return { holders, waiters, text: `floor: ${holder}; waiting: ${waiters.map((w) => w.participant).join(', ')}` }
  }

  await observer.createSession('cs101', await readFile(new URL('lecture.yaml', import.meta.url), 'utf8'))
  const enroll = async (name, role) => (await newClient()).enroll('cs101', { name, role })
  const instructor = await enroll('instructor', 'instructor')
  const students = []
  for (const name of ['student-1', 'student-2', 'student-3']) students.push(await enroll(name, 'student'))
  say('The session cs101 runs lecture.yaml, with an instructor and three students, each on a client of its own.')

  const grant = await students[0].action('ask').acquire()
  const turns = []
  for (const [who, action] of [
    [students[1], 'ask'],
    [students[2], 'ask'],
    [instructor, 'answer'],
  ]) {
    turns.push(
      who.action(action).run(({ fence }) => say(`  ${who.name} takes the floor to ${action} (fence ${fence})`)),
    )
    await eventually(async () => (await floor()).waiters.length === turns.length)
  }
  const before = await floor()
  say(`  ${before.text}`)

  const leader = await cluster.settled()
  say(`\nKilling the leader, ${leader} (pid ${cluster.children.get(leader).process.pid}), with SIGKILL.`)
  const killedAt = performance.now()
  const killed = cluster.kill(leader)
  const notes = await students[2].action('take_notes').fire()
  const pause = performance.now() - killedAt
  await killed
  say(`  ${await cluster.settled()} leads now, and ${students[2].name} has taken notes (fence ${notes.fence}).`)
  say(`  Pause from the kill to the next acknowledged write: ${pause.toFixed(0)} ms.`)

  const after = await floor()
  assert.deepEqual(after, before)
  assert.equal(grant.signal.aborted, false)
  say(`  ${after.text}\n  The grant survived, and the queue kept its order.`)

  say(`\n${students[0].name} finishes, and the queue moves on. The instructor has priority.`)
  assert.equal(await grant.release(), true)
  await Promise.all(turns)
  const { marking } = await observer.getSession('cs101')
  assert.deepEqual(marking, { floor: 1, questions: 2 })
  say(`  Three questions asked and one answered: ${JSON.stringify(marking)}`)
}

await onCluster(lecture)
