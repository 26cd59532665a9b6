import { type Client, PetrelError, type RunView } from 'petrel'
import { useEffect, useState } from 'preact/hooks'
import { messageOf } from '../../base/assert.js'
import { READ_EVERY_MS, useClient } from '../live.js'
import type { Tone } from '../parts/badge.js'
import type { ItemDraft } from './item-draft.js'

/** Says why an item has left the worklist. */
export interface Outcome {
  kind: 'saved' | 'not-saved' | 'unknown'
  tone: Tone
  label: string
  cause?: string | null
}

const SAVED: Outcome = { kind: 'saved', tone: 'good', label: 'saved' }
const unknown = (cause?: string): Outcome => ({ kind: 'unknown', tone: 'off', label: 'no longer listed', cause })
const notSaved = (label: string, cause?: string | null): Outcome => ({
  kind: 'not-saved',
  tone: 'waiting',
  label,
  cause,
})

function outcomeIn(run: RunView, { heading: { task }, sent }: ItemDraft): Outcome {
  const events = run.history.filter((event) => event.task === task)
  const done = events.findLast(({ type }) => type === 'done')
  if (done) {
    const isOwn = sent !== undefined && done.by === sent.by && JSON.stringify(run.output[task]) === sent.output
    return isOwn ? SAVED : notSaved(`completed elsewhere${done.by === undefined ? '' : ` by ${done.by}`}`, done.cause)
  }
  if (run.phase === 'undoing' && run.tasks[task]?.undoes === undefined)
    return notSaved('its run was stopped, and is being undone', run.cause)
  if (run.status === 'cancelled') {
    const by = run.history.find(({ type }) => type === 'cancelled')?.by
    return notSaved(`its run was cancelled${by === undefined ? '' : ` by ${by}`}`, run.cause)
  }
  if (run.status === 'failed') return notSaved('its run failed', run.cause)
  const failure = events.findLast(({ type }) => type === 'failed')
  return notSaved('withdrawn', failure?.cause ?? `the task is now ${run.tasks[task]?.state ?? 'gone'}`)
}

async function readOutcome(client: Client, draft: ItemDraft): Promise<Outcome> {
  try {
    return outcomeIn(await client.getRun(draft.heading.runId), draft)
  } catch (error) {
    if (!(error instanceof PetrelError && error.code === 'NOT_FOUND')) throw error
    const cause = 'its run has ended and been removed'
    return draft.sent ? unknown(cause) : notSaved('no longer listed', cause)
  }
}

/** Returns undefined while the item is still open. Otherwise it reads the item's run, until a read succeeds. */
export function useOutcome(draft: ItemDraft, hasLeft: boolean): Outcome | undefined {
  const client = useClient()
  const [outcome, setOutcome] = useState(unknown)
  const isSaved = draft.sent?.result === 'saved'
  useEffect(() => {
    if (!hasLeft || isSaved) return undefined
    let isWanted = true
    const read = (): void => {
      if (!isWanted) return
      readOutcome(client, draft).then(
        (found) => isWanted && setOutcome(found),
        (error: unknown) => {
          if (isWanted) setOutcome(unknown(`its run could not be read: ${messageOf(error)}`))
          setTimeout(read, READ_EVERY_MS)
        },
      )
    }
    read()
    return () => void (isWanted = false)
  }, [client, hasLeft, isSaved, draft.sent])
  return isSaved ? SAVED : hasLeft ? outcome : undefined
}
