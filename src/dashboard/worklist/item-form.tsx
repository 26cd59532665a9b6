import { PetrelError, type WorkItem } from 'petrel'
import { useEffect, useState } from 'preact/hooks'
import { useClient } from '../live.js'
import { parseJson } from '../typed-values.js'
import { answersOf, type Binding, Field } from '../parts/fields.js'
import { useAction } from '../parts/forms.js'
import { usePerson } from '../parts/person.js'
import { Problem } from '../parts/problem.js'
import { Value } from '../parts/value.js'
import { hrefOf } from '../route.js'
import { Reassign } from '../runs/actions.js'
import type { ItemDraft, TypedText } from './item-draft.js'

interface ItemFormProps {
  item: WorkItem
  draft: ItemDraft
  onChange: (changes: Partial<ItemDraft>) => void
}

/** Shows the form through which the user claims and completes one work item. */
export function ItemForm({ item, draft, onChange }: ItemFormProps) {
  const [client, person] = [useClient(), usePerson()]
  const [error, setError] = useState<unknown>()
  const { busy, run } = useAction(setError)
  const { runId, task, form, input, output, data, writes, claimedBy } = item
  const fields = Object.entries(form ?? {})
  const isOwn = claimedBy === person
  // An error is about the name, the answers and the claim as they were. The user's own claim is part of completing.
  useEffect(() => setError(undefined), [person, draft.typed, isOwn ? null : claimedBy])
  const storedText = (name: string): string => JSON.stringify(data[name]?.get()) ?? ''
  const typedIn = (kind: TypedText['kind'], name: string): TypedText | undefined =>
    draft.typed.find((typed) => typed.kind === kind && typed.name === name)
  const bind = (kind: TypedText['kind'], name: string, initial = ''): Binding => ({
    value: typedIn(kind, name)?.text ?? initial,
    onInput(event) {
      const others = draft.typed.filter((typed) => typed !== typedIn(kind, name))
      onChange({ typed: [...others, { kind, name, text: (event.currentTarget as HTMLInputElement).value }] })
    },
  })
  const act = (change: (claim: ReturnType<typeof client.workItem>) => Promise<void>): void =>
    run(() => {
      setError(undefined)
      if (person === '') throw new Error('Give your name first, at the top of the page.')
      return change(client.workItem(runId, task, person))
    })

  function complete(event: Event): void {
    event.preventDefault()
    act(async (claim) => {
      const answer = answersOf(form ?? {}, (name) => typedIn('field', name)?.text ?? '')
      const written = writes.flatMap((name): [string, unknown][] => {
        const text = typedIn('data', name)?.text ?? storedText(name)
        return text === storedText(name) ? [] : [[name, parseJson(text, name)]]
      })
      if (!isOwn) await claim.claim()
      const sent = { by: person, output: JSON.stringify(answer) }
      onChange({ sent: { ...sent, result: 'unknown' } })
      try {
        await claim.complete(answer, { data: Object.fromEntries(written) })
      } catch (thrown) {
        if (!(thrown instanceof PetrelError && thrown.code === 'OUTCOME_UNKNOWN')) onChange({ sent: draft.sent })
        throw thrown
      }
      onChange({ sent: { ...sent, result: 'saved' } })
    })
  }

  const facts = [
    ['input', input],
    ...Object.entries(output),
    ...Object.entries(data).map(([name, one]) => [name, one.get()]),
  ]
  return (
    <div class="pair">
      <form class="stack" onSubmit={complete}>
        {fields.map(([name, declared]) => (
          <Field name={name} declared={declared} binding={bind('field', name)} />
        ))}
        {writes.map((name) => (
          <label>
            <span>
              {name} <span class="faint">(JSON)</span>
            </span>
            <textarea {...bind('data', name, storedText(name))} />
          </label>
        ))}
        <div class="row">
          <button class="primary" aria-disabled={busy}>
            Complete
          </button>
          {/* Claiming and giving back have separate buttons, because with one button a second click would undo the first. */}
          <button type="button" aria-disabled={busy || isOwn} onClick={() => isOwn || act((claim) => claim.claim())}>
            Claim
          </button>
          <button type="button" aria-disabled={busy || !isOwn} onClick={() => isOwn && act((claim) => claim.unclaim())}>
            Give back
          </button>
          <Reassign runId={runId} task={task} />
          <a href={hrefOf('runs', runId)}>See the run</a>
        </div>
        {error !== undefined && <Problem error={error} />}
      </form>
      <dl class="facts">
        {facts.map(([name, value]) => (
          <>
            <dt>{String(name)}</dt>
            <dd>
              <Value of={value} />
            </dd>
          </>
        ))}
      </dl>
    </div>
  )
}
