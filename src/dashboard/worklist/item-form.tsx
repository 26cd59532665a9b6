import { PetrelError, type WorkItem } from 'petrel'
import { useState } from 'preact/hooks'
import { messageOf } from '../../base/assert.js'
import { useClient } from '../live.js'
import { parseJson, parseNumber } from '../typed-values.js'
import { useAction } from '../parts/forms.js'
import { usePerson } from '../parts/person.js'
import { hrefOf } from '../route.js'
import type { ItemDraft, TypedText } from './item-draft.js'

interface Binding {
  value: string
  onInput: (event: Event) => void
}

function Field({ name, declared, binding }: { name: string; declared: string; binding: Binding }) {
  const type = declared.replace('?', '')
  const shared = { ...binding, required: type === declared }
  return (
    <label>
      <span>
        {name} {!shared.required && <span class="faint">(optional)</span>}
      </span>
      {type === 'boolean' ? (
        <select {...shared}>
          <option value="" />
          <option value="true">yes</option>
          <option value="false">no</option>
        </select>
      ) : type === 'date' ? (
        <input {...shared} type="date" max="9999-12-31" />
      ) : (
        // Numbers are typed as text too. A number input drops characters such as a comma, which turns 1,5 into 15.
        <input {...shared} type="text" placeholder={{ number: 'a number', integer: 'a whole number' }[type]} />
      )}
    </label>
  )
}

function valueOf(name: string, declared: string, text: string): unknown {
  if (declared.startsWith('boolean')) return text === 'true'
  return /^(number|integer)/.test(declared) ? parseNumber(text.trim(), name) : text
}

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
      const answers = fields.flatMap(([name, declared]): [string, unknown][] => {
        const text = typedIn('field', name)?.text
        return text ? [[name, valueOf(name, declared, text)]] : []
      })
      const written = writes.flatMap((name): [string, unknown][] => {
        const text = typedIn('data', name)?.text ?? storedText(name)
        return text === storedText(name) ? [] : [[name, parseJson(text, name)]]
      })
      const answer = Object.fromEntries(answers)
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
          <a href={hrefOf('runs', runId)}>See the run</a>
        </div>
        {error !== undefined && (
          <p role="alert" class="problem">
            {messageOf(error)}
          </p>
        )}
      </form>
      <dl class="facts">
        {facts.map(([name, value]) => (
          <>
            <dt>{String(name)}</dt>
            <dd>
              <code>{JSON.stringify(value)}</code>
            </dd>
          </>
        ))}
      </dl>
    </div>
  )
}
