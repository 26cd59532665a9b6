// Four workers share a rate-limited API, while leaders and a worker fail. worker.js has the code that uses Petrel.
// With --only-limits, a low throughput or an unfair share is reported but is not a failure.
import assert from 'node:assert/strict'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Child, eventually } from '#chaos/process/child.js'
import { onCluster, say } from '../stage.js'
import { LIMITS, now, startApi, usageInWindow, usageOf, WINDOW_MS } from './api.js'

const percent = (share) => `${Math.round(100 * share)}%`

/** Returns the most requests, and the most tokens, in any window that ends at one of the calls in `ends`. */
function peakOf(calls, ends) {
  const windows = ends.map(({ at }) => usageInWindow(calls, at))
  const most = (what) => Math.max(...windows.map((used) => used[what]))
  return { requests: most('requests'), tokens: most('tokens') }
}

/** Returns the share of each limit that was used. Calls come in bursts, so only whole rounds of 50 are measured. */
function throughputOf(calls) {
  const inOrder = calls.toSorted((a, b) => a.at - b.at)
  const count = LIMITS.requests * Math.floor((inOrder.length - 1) / LIMITS.requests)
  const seconds = (inOrder[count].at - inOrder[0].at) / 1000
  const { requests, tokens } = usageOf(inOrder.slice(0, count))
  return { requests: requests / seconds / LIMITS.requests, tokens: tokens / seconds / LIMITS.tokens }
}

await onCluster(async ({ cluster, newClient, later }) => {
  const { calls, url, close } = await startApi()
  later(close)
  const client = await newClient()
  await client.setQuota('semaphore/tenant-*', { permits: 40 })

  say(`\nThe API allows ${LIMITS.requests} requests and ${LIMITS.tokens} tokens a second. Starting four workers.`)
  const env = { ...process.env, PETREL_ENDPOINTS: cluster.endpoints.join(), LLM_URL: url }
  const workers = [1, 2, 3, 4].map(() => new Child([process.execPath, join(import.meta.dirname, 'worker.js')], { env }))
  later(() => Promise.all(workers.map((worker) => worker.stop())))
  await Promise.all(workers.map((worker) => worker.prints(/ready/)))
  // The first rounds are slow, while the processes compile their code. They count only against the limits.
  await eventually(() => calls.length > 3 * LIMITS.requests)

  /** Runs one part of the story, waits until the API has had two more rounds of calls, and returns the part's calls. */
  async function part(title, happen) {
    const start = now()
    await happen()
    const enough = calls.length + 2 * LIMITS.requests
    await eventually(() => calls.length >= enough)
    const own = calls.filter(({ at }) => at >= start)
    const { requests, tokens } = peakOf(calls, own)
    say(`  ${title.padEnd(32)}at most ${requests} requests and ${tokens} tokens in any ${WINDOW_MS} ms`)
    return own
  }

  const steady = await part('Nothing fails:', () => sleep(6000))
  await part('The leader is killed:', async () => {
    const leader = await cluster.settled()
    await cluster.kill(leader)
    await sleep(1000)
    await cluster.serve(leader)
  })
  await part('The leader freezes for 2.5 s:', async () => {
    const leader = cluster.children.get(await cluster.settled()).process
    // The freeze begins amid a burst of calls, so that some grants are on their way and arrive late.
    const before = calls.length
    await eventually(() => calls.length > before)
    leader.kill('SIGSTOP')
    await sleep(2500)
    leader.kill('SIGCONT')
  })
  await part('A worker is killed:', () => workers.pop().stop('SIGKILL'))

  const peak = peakOf(calls, calls)
  const used = throughputOf(steady)
  const paid = steady.filter(({ tenant }) => tenant === 'paid').length / steady.length
  const heldUp = calls.filter((call) => call.heldUp).length
  for (const worker of workers) assert.equal(worker.process.exitCode, null, worker.stderr)
  assert(peak.requests <= LIMITS.requests && peak.tokens <= LIMITS.tokens, 'the API saw more than its limits')
  say(`\nThe API had ${calls.length} calls, and was never over a limit.`)
  if (heldUp > 0) say(`This machine held up ${heldUp} of them on the way, which were counted when they were sent.`)
  say(
    `While nothing failed, it got ${percent(used.requests)} of its requests and ${percent(used.tokens)} of its tokens.`,
  )
  say(`With weights of 4 and 1, the paid tenant made ${percent(paid)} of those calls.`)
  if (process.argv.includes('--only-limits')) return
  assert(used.requests >= 0.9 && used.tokens >= 0.9, 'less than 90% of a limit was used')
  assert(Math.abs(paid - 0.8) <= 0.05, 'the tenants did not share by their weights')
})
