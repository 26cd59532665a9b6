// Lets HTTP requests wait for changes to a run or a worklist, and streams a worklist as server-sent events.
import type { ServerResponse } from 'node:http'
import { toFailure } from '../../api/errors.js'
import { LIMITS } from '../../api/limits.js'
import type { WatchKey, WorklistChange } from '../../api/workflow-watches.js'
import type { WorkItemView } from '../../api/views/workflows.js'
import type { WorkflowSubscriber } from '../../service/workflow-watches.js'
import { formatEvent, HEARTBEAT_MS, openStream } from './event-stream.js'
import type { RequestContext } from './request-context.js'

const SLOW_READER_MS = 100

/** A reader that is this many changes behind is sent the first page instead. */
const MAX_CHANGES = 1024

/** The changes to a worklist since the last look. Undefined if anything may have changed. */
type Changes = WorklistChange[] | undefined

/**
 * Watches a run or a worklist while `work` runs. `work` gets a function that returns the changes since its last call,
 * and waits up to `withinMs` if there are none yet.
 */
export async function withWorkflowWatch<T>(
  context: RequestContext,
  subject: WatchKey,
  work: (nextChanges: (withinMs: number) => Promise<Changes>) => Promise<T>,
): Promise<T> {
  const workflowWatches = context.node.service.subscriptions.workflows
  let unread: Changes = []
  let wake: (() => void) | undefined
  const send: WorkflowSubscriber['send'] = ({ changes }) => {
    unread = changes && unread && unread.length < MAX_CHANGES ? [...unread, ...changes] : undefined
    wake?.()
  }
  const subscriber: WorkflowSubscriber = { scope: context.caller.scope, subjects: new Set(), send }
  workflowWatches.follow(subscriber, subject)
  try {
    return await work(async (withinMs) => {
      if (unread?.length === 0) await context.wait(withinMs, (done) => void (wake = done))
      const changes = unread
      unread = []
      return changes
    })
  } finally {
    workflowWatches.forget(subscriber)
  }
}

/** The first page of a worklist as a stream last sent it. Each item is encoded once, however often the page is sent. */
class FirstPage {
  private readonly items: Map<number, { view: WorkItemView; text: string }>
  /** The id of the last item of a full page. An item with a higher id cannot join the page. */
  private readonly horizon: number

  constructor(views: WorkItemView[]) {
    this.items = new Map(views.map((view) => [view.id, { view, text: JSON.stringify(view) }]))
    this.horizon = views[LIMITS.page - 1]?.id ?? Infinity
  }

  get summary(): string {
    return JSON.stringify([...this.items.values()].map(({ view }) => [view.id, view.claimedBy]))
  }

  get event(): string {
    return `event: items\ndata: [${[...this.items.values()].map(({ text }) => text).join()}]\n\n`
  }

  /** Applies changed claims. Returns false if an item has joined or left the page, which must then be read again. */
  apply(changes: WorklistChange[]): boolean {
    return changes.every(({ id, claimedBy }) => {
      const item = this.items.get(id)
      if (!item) return claimedBy === undefined || id > this.horizon
      if (claimedBy === undefined) return false
      item.view.claimedBy = claimedBy
      item.text = JSON.stringify(item.view)
      return true
    })
  }
}

const readFirstPage = async (context: RequestContext, role: string): Promise<FirstPage> =>
  new FirstPage(await context.query({ type: 'worklist', role, after: 0 }))

/**
 * Sends the first page of a worklist whenever it has changed. A slow reader misses the pages in between. With
 * `onlyChanges` it sends the page at the start, and after that the changes to the whole list.
 */
export async function streamWorklist(
  context: RequestContext,
  role: string,
  onlyChanges: boolean,
  response: ServerResponse,
) {
  let page = await readFirstPage(context, role)
  openStream(response)
  try {
    await withWorkflowWatch(context, role, async (nextChanges) => {
      for (let shown; ;) {
        while (response.writableNeedDrain) await context.wait(SLOW_READER_MS)
        const changes = await nextChanges(HEARTBEAT_MS)
        if (onlyChanges && changes?.length) {
          response.write(formatEvent('changes', changes))
          continue
        }
        // The heartbeat needs a majority, or a node that is cut off would look like a worklist in which nothing
        // happens.
        if (changes?.length === 0) await context.readBarrier()
        else if (!changes || !page.apply(changes)) page = await readFirstPage(context, role)
        const { summary } = page
        response.write(summary !== shown || (onlyChanges && !changes) ? page.event : ': current\n\n')
        shown = summary
      }
    })
  } catch (error) {
    response.end(formatEvent('error', { error: toFailure(error) }))
  }
}
