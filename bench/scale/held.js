// Measures a cluster with 100,000 held locks.
import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { eventually } from '#chaos/process/child.js'
import { statusOf } from '#src/cli/commands/status.js'
import { megabytesOf, rounded, spread } from '../support/figures.js'
import { keepBusy } from '../support/loop.js'
import { churning, holdLocks, lostAmong, withCluster } from './setup.js'
import { PROBE_FLAGS, watchStalls } from './stalls.js'

const RESTARTS = 3

const largest = (nodes, measure) => Math.max(...nodes.map(measure))
const memoryOf = (nodes, field) => `${rounded(largest(nodes, ({ pid }) => megabytesOf(pid, field)))} MB`

async function caughtUp(node, leader) {
  const appliedOn = async ({ name, endpoint }) =>
    (await statusOf([endpoint])).nodes.find(({ id }) => id === name).applied
  const goal = await appliedOn(leader)
  await node.child.prints(/"serving"/)
  await eventually(async () => (await appliedOn(node)) >= goal)
}

async function churnFor(ms, steps) {
  const stop = keepBusy(steps)
  await sleep(ms)
  await stop()
}

export function held() {
  const scene = async ({ servers, clients, term }) => {
    const { nodes } = servers
    const firstTerm = await term()
    await sleep(3000)
    const rows = [['memory, idle', memoryOf(nodes)]]
    const grants = await holdLocks(clients)
    rows.push(['memory with 100,000 held locks', memoryOf(nodes)])
    const steps = churning(clients, grants)
    const whileCheckpointing = watchStalls(nodes)
    await churnFor(15_000, steps)
    rows.push(['longest stall under full load, with checkpoints', whileCheckpointing()])
    rows.push(['most memory under that load', memoryOf(nodes, 'VmHWM')])

    const leader = await servers.leader()
    const follower = nodes.find((node) => node !== leader)
    const restarts = { serving: [], caughtUp: [], snapshots: 0 }
    for (let count = 0; count < RESTARTS; count++) {
      await servers.restart(follower)
      const began = performance.now()
      const note = (seconds) => () => seconds.push((performance.now() - began) / 1000)
      await Promise.all([
        follower.child.prints(/"serving"/).then(note(restarts.serving)),
        caughtUp(follower, leader).then(note(restarts.caughtUp)),
      ])
      if (follower.child.stdout.includes('installing a snapshot')) restarts.snapshots++
    }
    rows.push(
      ['seconds from a restart until the node serves', spread(restarts.serving)],
      ['until it has caught up', spread(restarts.caughtUp)],
      [`of ${RESTARTS} restarts, those that needed a snapshot`, `${restarts.snapshots}`],
    )

    await follower.child.stop('SIGKILL')
    // These steps write twice as much log as a leader keeps.
    for (let count = 0; count < 500; count++) await Promise.all(steps.map((step) => step()))
    servers.launch(follower)
    const whileSending = watchStalls([leader])
    const [firstLink] = await follower.child.prints(/{.*"peer connected"}/)
    const whileReceiving = watchStalls([follower], JSON.parse(firstLink).time)
    await follower.child.prints(/installing a snapshot/)
    await caughtUp(follower, leader)
    await sleep(1000)
    rows.push(
      ['longest stall while sending a snapshot', whileSending()],
      ['longest stall while receiving and installing it', whileReceiving()],
      ['most memory of the receiver, which holds both states', memoryOf([follower], 'VmHWM')],
      ['elections', `${(await term()) - firstTerm}`],
    )

    const { child } = await servers.leader()
    const killedAt = performance.now()
    await child.stop('SIGKILL')
    await Promise.all(steps.map((step) => step()))
    rows.push(['ms from killing the leader until every client has been served', rounded(performance.now() - killedAt)])
    await churnFor(3000, steps)
    return [...rows, ['grants lost', `${lostAmong(grants)}`]]
  }
  return withCluster(scene, { nodeFlags: PROBE_FLAGS })
}

/** A missing file counts as empty, since LevelDB may delete one between the listing and the `stat`. */
function megabytesIn({ folder }) {
  const sizeOf = (name) => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0
  return readdirSync(folder, { recursive: true }).reduce((total, name) => total + sizeOf(name), 0) / 1e6
}

export function soak({ minutes }) {
  return withCluster(async ({ servers: { nodes }, clients, term }) => {
    const grants = await holdLocks(clients)
    const firstTerm = await term()
    let steps = 0
    const stop = keepBusy(churning(clients, grants), () => steps++)
    const fifths = []
    while (fifths.length < 5) {
      const most = { memory: 0, disk: 0 }
      for (const end = performance.now() + (minutes * 60_000) / 5; performance.now() < end; await sleep(1000)) {
        most.memory = Math.max(
          most.memory,
          largest(nodes, ({ pid }) => megabytesOf(pid)),
        )
        most.disk = Math.max(most.disk, largest(nodes, megabytesIn))
      }
      fifths.push(most)
    }
    await stop()
    const course = (key) => `${fifths.map((most) => rounded(most[key])).join(', ')} MB`
    return [
      [`locks given up and taken in ${minutes} minutes`, rounded(steps)],
      ['most memory in each fifth of that time', course('memory')],
      ['most disk in each fifth', course('disk')],
      ['elections; grants lost', `${(await term()) - firstTerm}; ${lostAmong(grants)}`],
    ]
  })
}
