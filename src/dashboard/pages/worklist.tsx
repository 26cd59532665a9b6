import type { Client } from 'petrel'
import { messageOf } from '../../base/assert.js'
import { useTextDraft } from '../drafts.js'
import { useLive } from '../live.js'
import { fieldsOf } from '../parts/forms.js'
import { hrefOf } from '../route.js'
import { Items } from '../worklist/items.js'

const MAX_WORKFLOWS = 50
const ROLES_EVERY_MS = 10_000

/** Returns the roles that the latest versions of the workflows name. The user can type any other role. */
async function rolesIn(client: Client): Promise<string[]> {
  const names = (await client.listWorkflows({ limit: MAX_WORKFLOWS })).map(({ name }) => name)
  const workflows = await Promise.all(names.map((name) => client.getWorkflow(name)))
  const roles = workflows.flatMap(({ definition }) => Object.values(definition.tasks).flatMap(({ user }) => user ?? []))
  return [...new Set(roles)].sort()
}

/** Lets the user choose a role, and shows that role's work items. */
export function WorklistPage({ role }: { role: string | undefined }) {
  const { value: roles = [], error } = useLive(rolesIn, [], { everyMs: ROLES_EVERY_MS })
  const typedRole = useTextDraft('role')
  return (
    <>
      <h1>{role === undefined ? 'Worklist' : `Worklist of ${role}`}</h1>
      <form class="row roles" onSubmit={(event) => (location.hash = hrefOf('worklist', fieldsOf(event).get('role')))}>
        {roles.map((one) => (
          <a key={one} href={hrefOf('worklist', one)} aria-current={one === role ? 'page' : undefined}>
            {one}
          </a>
        ))}
        <input
          {...typedRole}
          key="typed"
          name="role"
          aria-label="Another role"
          placeholder="Another role"
          size={12}
          required
        />
        <button key="open">Open</button>
        {error !== undefined && (
          <span key="error" class="faint" title={messageOf(error)}>
            The roles could not be read.
          </span>
        )}
      </form>
      {role ? <Items role={role} /> : <p class="faint">Choose a role.</p>}
    </>
  )
}
