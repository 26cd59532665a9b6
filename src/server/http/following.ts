import type { ServerResponse } from 'node:http'
import type { Follower } from '../../replica/bulletins.js'
import { toFailure } from '../../wire/errors.js'
import type { Subject } from '../../wire/runs.js'
import { formatEvent, HEARTBEAT_MS, openStream } from './event-stream.js'
import type { Visit } from './visit.js'

const SLOW_READER_MS = 100

/** `work` gets a function that waits for the next bulletin, or for one that has come since it last returned. */
export async function following<T>(
  visit: Visit,
  subject: Subject,
  work: (news: (withinMs: number) => Promise<unknown>) => Promise<T>,
): Promise<T> {
  const { bulletins } = visit.node.gateway
  let heard = false
  let wake: (() => void) | undefined
  const tell = (): void => {
    heard = true
    wake?.()
  }
  const follower: Follower = { scope: visit.caller.scope, subjects: new Set(), tell }
  bulletins.follow(follower, subject)
  try {
    return await work(async (withinMs) => {
      if (!heard) await visit.wait(withinMs, (done) => void (wake = done))
      heard = false
    })
  } finally {
    bulletins.forget(follower)
  }
}

/** Sends the first page of a worklist whenever it has changed. A slow reader misses the pages in between. */
export async function streamWorklist(visit: Visit, role: string, response: ServerResponse): Promise<void> {
  const read = () => visit.ask({ type: 'worklist', role, after: 0 })
  await read()
  openStream(response)
  try {
    await following(visit, role, async (news) => {
      for (let shown; ;) {
        await news(response.writableNeedDrain ? SLOW_READER_MS : HEARTBEAT_MS)
        if (response.writableNeedDrain) continue
        const items = await read()
        const summary = JSON.stringify(items.map(({ id, claimedBy }) => [id, claimedBy]))
        response.write(summary === shown ? ': current\n\n' : formatEvent('items', items))
        shown = summary
      }
    })
  } catch (error) {
    response.end(formatEvent('error', { error: toFailure(error) }))
  }
}
