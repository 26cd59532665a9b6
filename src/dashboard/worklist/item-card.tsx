import type { WorkItem } from 'petrel'
import { useEffect, useRef } from 'preact/hooks'
import { draftOf, useDraft } from '../drafts.js'
import { Badge } from '../parts/badge.js'
import { usePerson } from '../parts/person.js'
import { hrefOf } from '../route.js'
import { draftKeyOf, hasUnsavedText, headingOf, type ItemDraft, type ItemHeading } from './item-draft.js'
import { ItemForm } from './item-form.js'
import { type Outcome, useOutcome } from './outcome.js'

function OutcomeNote({ outcome: { kind, cause }, draft }: { outcome: Outcome; draft: ItemDraft }) {
  const isLost = kind !== 'saved' && hasUnsavedText(draft)
  const isInDoubt = kind === 'unknown' && draft.sent !== undefined
  return (
    <div class="stack outcome">
      {(isLost || isInDoubt) && (
        <p role="alert" class="problem">
          {isInDoubt ? 'It is not known yet whether your answers were saved.' : 'What you typed here was not saved.'}
        </p>
      )}
      {isLost && (
        <dl class="facts">
          {draft.typed.map(({ name, text }) => (
            <>
              <dt>{name}</dt>
              <dd>{text}</dd>
            </>
          ))}
        </dl>
      )}
      <div class="row">
        {kind === 'saved' && <span>You completed this item as {draft.sent?.by}.</span>}
        {cause && <span>Reason: {cause}</span>}
        <a href={hrefOf('runs', draft.heading.runId)}>See the run</a>
      </div>
    </div>
  )
}

interface ItemCardProps {
  role: string
  heading: ItemHeading
  /** The item is undefined once it has left the worklist. */
  item: WorkItem | undefined
}

/** Shows an item's form while the item is listed, and afterwards what became of it. */
export function ItemCard({ role, heading, item }: ItemCardProps) {
  const person = usePerson()
  const key = draftKeyOf(role, heading)
  const [draft, save] = useDraft<ItemDraft>(key, { heading: headingOf(heading), isOpen: false, typed: [] })
  // A completion reports back after later renders, so a change must start from the stored draft.
  const change = (changes: Partial<ItemDraft>): void => save({ ...(draftOf<ItemDraft>(key) ?? draft), ...changes })
  const outcome = useOutcome(draft, item === undefined)
  const summary = useRef<HTMLElement>(null)
  const hadFocus = useRef(false)
  hadFocus.current = summary.current?.parentElement?.contains(document.activeElement) ?? false
  // The form disappears with the item, and the keyboard's focus would return to the top of the page.
  useEffect(() => {
    if (outcome && hadFocus.current) summary.current?.focus({ preventScroll: true })
  }, [outcome === undefined])
  const { task, runId, workflow } = heading
  const claimedBy = outcome ? null : (item?.claimedBy ?? null)
  return (
    <details
      class={outcome ? 'card ended' : 'card'}
      open={draft.isOpen}
      onToggle={({ currentTarget: { open } }) => open !== draft.isOpen && change({ isOpen: open })}
    >
      <summary ref={summary}>
        <strong>{task}</strong>{' '}
        <span class="faint">
          in {runId} of {workflow}
          {item?.iteration !== undefined && `, iteration ${item.iteration}`}
        </span>{' '}
        {claimedBy !== null && <Badge tone={claimedBy === person ? 'busy' : 'off'}>claimed by {claimedBy}</Badge>}
        <span aria-live="polite">
          {outcome && (
            <Badge tone={outcome.kind === 'not-saved' && hasUnsavedText(draft) ? 'bad' : outcome.tone}>
              {outcome.label}
            </Badge>
          )}
        </span>
      </summary>
      {outcome ? (
        <OutcomeNote outcome={outcome} draft={draft} />
      ) : (
        item && draftOf(key) !== undefined && <ItemForm item={item} draft={draft} onChange={change} />
      )}
    </details>
  )
}
