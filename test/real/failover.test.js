import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { eventually } from '#chaos/process/child.js'
import { clientOf, startCluster } from '../support/real.js'

const KILLS = Number(process.env.KILLS ?? 4)

t.test('eight clients share one lock through leader kills: one holder, rising fences, no failed call', async (t) => {
  const cluster = await startCluster(t, { config: 'checkpointEntries: 200\n' })
  const clients = await Promise.all(Array.from({ length: 8 }, () => clientOf(t, cluster.endpoints)))
  const fences = []
  const problems = []
  let holders = 0
  let running = true
  const contend = async (client) => {
    let turns = 0
    const hold = async ({ fence }) => {
      if (++holders > 1) problems.push(`two holders at fence ${fence}`)
      fences.push(fence)
      await sleep(1)
      holders--
    }
    for (; running && problems.length === 0; turns++)
      await client
        .lock('shared')
        .run(hold)
        .catch((error) => problems.push(error.message))
    return turns
  }
  const contenders = Promise.all(clients.map(contend))
  const progress = (goal = fences.length + 50) => eventually(() => fences.length > goal || problems.length > 0)
  try {
    for (let kill = 0; kill < KILLS && problems.length === 0; kill++) {
      await progress()
      const leader = await cluster.settled()
      await cluster.kill(leader)
      await progress()
      await cluster.serve(leader)
    }
  } finally {
    running = false
  }
  const turns = await contenders
  t.same(problems, [])
  t.ok(
    fences.every((fence, at) => fence === at + 1),
    `each of ${fences.length} grants was made once and seen in order`,
  )
  t.ok(Math.min(...turns) > Math.max(...turns) / 2, `turns were fair: ${turns}`)
})
