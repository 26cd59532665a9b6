import type { Client, WorkItem } from 'petrel'
import { useEffect, useState } from 'preact/hooks'
import { useClient, useLive } from '../live.js'
import { fieldsOf, Problem } from '../parts/forms.js'
import { savedPerson, savePerson } from '../parts/person.js'
import { WorkItemCard } from '../parts/work-item.js'
import { hrefOf } from '../route.js'

const MOST_ITEMS = 100
const MOST_WORKFLOWS = 50
const ROLES_EVERY_MS = 10_000

/** Those that the latest versions name. Any other can be typed. */
async function rolesIn(client: Client): Promise<string[]> {
  const names = (await client.listWorkflows({ limit: MOST_WORKFLOWS })).map(({ name }) => name)
  const workflows = await Promise.all(names.map((name) => client.getWorkflow(name)))
  const roles = workflows.flatMap(({ definition }) => Object.values(definition.tasks).flatMap(({ user }) => user ?? []))
  return [...new Set(roles)].sort()
}

function Items({ role, person }: { role: string; person: string }) {
  const client = useClient()
  const [{ items, error }, setState] = useState<{ items?: WorkItem[]; error?: unknown }>({})
  useEffect(() => {
    const onError = (thrown: unknown): void => setState((before) => ({ ...before, error: thrown }))
    return client.watchWorklist(role, (latest) => setState({ items: latest }), { limit: MOST_ITEMS, onError })
  }, [client])
  const count =
    items?.length === MOST_ITEMS
      ? `The oldest ${MOST_ITEMS} items`
      : `${items?.length} item${items?.length === 1 ? '' : 's'}`
  return (
    <>
      <Problem error={error} />
      {items && (
        <p role="status" class="faint">
          {items.length === 0 ? 'Nothing waits. New items appear here as they come.' : count}
        </p>
      )}
      {items?.map((item) => (
        <WorkItemCard key={item.id} item={item} person={person} />
      ))}
    </>
  )
}

export function WorklistPage({ role }: { role: string | undefined }) {
  const [person, setPerson] = useState(savedPerson)
  const { value: roles = [] } = useLive(rolesIn, [], ROLES_EVERY_MS)
  const rename = (name: string): void => {
    savePerson(name)
    setPerson(name)
  }
  return (
    <>
      <div class="bar">
        <h1>{role === undefined ? 'Worklist' : `Worklist of ${role}`}</h1>
        <label class="row">
          Your name
          <input defaultValue={savedPerson()} onInput={(event) => rename(event.currentTarget.value.trim())} />
        </label>
      </div>
      <form class="row roles" onSubmit={(event) => (location.hash = hrefOf('worklist', fieldsOf(event).get('role')))}>
        {roles.map((one) => (
          <a key={one} href={hrefOf('worklist', one)} aria-current={one === role ? 'page' : undefined}>
            {one}
          </a>
        ))}
        <input key="typed" name="role" aria-label="Another role" placeholder="Another role" size={12} required />
        <button key="open">Open</button>
      </form>
      {role ? <Items role={role} person={person} /> : <p class="faint">Choose a role.</p>}
    </>
  )
}
