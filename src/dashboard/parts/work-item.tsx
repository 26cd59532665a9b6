import type { WorkItem } from 'petrel'
import { useState } from 'preact/hooks'
import { useClient } from '../live.js'
import { hrefOf } from '../route.js'
import { Badge } from './badge.js'
import { fieldsOf, parseJson, Problem, useAction } from './forms.js'

/** Inputs go by position, since a form's own properties would be hidden by inputs with users' names. */
function Field({ at, name, declared }: { at: number; name: string; declared: string }) {
  const type = declared.replace('?', '')
  const shared = { name: `field${at}`, required: type === declared }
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
      ) : type === 'string' ? (
        <input {...shared} type="text" />
      ) : (
        <input {...shared} type="number" step={type === 'integer' ? 1 : 'any'} />
      )}
    </label>
  )
}

function valueOf(text: string, declared: string): unknown {
  if (declared.startsWith('boolean')) return text === 'true'
  return /^(number|integer)/.test(declared) ? Number(text) : text
}

function Details({ item, person }: { item: WorkItem; person: string }) {
  const client = useClient()
  const { busy, error, run } = useAction()
  const { runId, task, form, input, output, data, writes, claimedBy } = item
  const fields = Object.entries(form ?? {})
  const asPerson = () => {
    if (person === '') throw new Error('Give your name first, at the top of the page.')
    return client.workItem(runId, task, person)
  }
  const complete = (event: Event): void => {
    const typed = fieldsOf(event)
    run(async () => {
      const answers = fields.flatMap(([name, declared], at): [string, unknown][] => {
        const text = typed.get(`field${at}`)
        return text ? [[name, valueOf(text, declared)]] : []
      })
      const written = writes.flatMap((name, at): [string, unknown][] => {
        const text = typed.get(`data${at}`)
        return text && text !== JSON.stringify(data[name]?.get()) ? [[name, parseJson(text, name)]] : []
      })
      if (claimedBy !== person) await asPerson().claim()
      await asPerson().complete(Object.fromEntries(answers), { data: Object.fromEntries(written) })
    })
  }
  const facts = [
    ['input', input],
    ...Object.entries(output),
    ...Object.entries(data).map(([name, one]) => [name, one.get()]),
  ]
  const isOwn = claimedBy === person
  return (
    <div class="pair">
      <form class="stack" onSubmit={complete}>
        {fields.map(([name, declared], at) => (
          <Field at={at} name={name} declared={declared} />
        ))}
        {writes.map((name, at) => (
          <label>
            <span>
              {name} <span class="faint">(JSON)</span>
            </span>
            <textarea name={`data${at}`} defaultValue={JSON.stringify(data[name]?.get())} />
          </label>
        ))}
        <div class="row">
          <button class="primary" aria-disabled={busy}>
            Complete
          </button>
          <button
            type="button"
            aria-disabled={busy}
            onClick={() => run(() => asPerson()[isOwn ? 'unclaim' : 'claim']())}
          >
            {isOwn ? 'Give back' : 'Claim'}
          </button>
          <a href={hrefOf('runs', runId)}>See the run</a>
        </div>
        <Problem error={error} />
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

/** Once it has been opened, what was typed stays until the item leaves the list. */
export function WorkItemCard({ item, person }: { item: WorkItem; person: string }) {
  const [opened, setOpened] = useState(false)
  const { task, runId, workflow, claimedBy } = item
  return (
    <details class="card" onToggle={() => setOpened(true)}>
      <summary>
        <strong>{task}</strong>{' '}
        <span class="faint">
          in {runId} of {workflow}
        </span>{' '}
        {claimedBy !== null && <Badge tone={claimedBy === person ? 'busy' : 'off'}>claimed by {claimedBy}</Badge>}
      </summary>
      {opened && <Details item={item} person={person} />}
    </details>
  )
}
