import { type Client, connect, PetrelError } from 'petrel'
import type { ComponentChildren } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { messageOf } from '../base/assert.js'
import { ClusterContext } from './live.js'
import { fieldsOf } from './parts/forms.js'

const TOKEN = 'petrel.token'
/** So that a page soon says that it is out of date. */
const RETRY_FOR_MS = 5000

/** Connects, and asks for a token where the cluster wants one. The token lasts as long as the tab. */
export function Gate({ children }: { children: (signOut?: () => void) => ComponentChildren }) {
  const [attempt, setAttempt] = useState({ token: sessionStorage.getItem(TOKEN) ?? undefined })
  const [outcome, setOutcome] = useState<{ client?: Client; error?: unknown }>({})
  const { token } = attempt
  useEffect(() => {
    let wanted = true
    const connecting = connect({ token, retryFor: RETRY_FOR_MS })
    setOutcome({})
    connecting.then(
      (client) => {
        if (token !== undefined) sessionStorage.setItem(TOKEN, token)
        if (wanted) setOutcome({ client })
      },
      (error: unknown) => wanted && setOutcome({ error }),
    )
    return () => {
      wanted = false
      connecting.then((client) => client.close()).catch(() => undefined)
    }
  }, [attempt])

  const signOut = (): void => {
    sessionStorage.removeItem(TOKEN)
    setAttempt({ token: undefined })
  }
  const { client, error } = outcome
  if (client) {
    return <ClusterContext value={client}>{children(token === undefined ? undefined : signOut)}</ClusterContext>
  }
  const wantsToken = error instanceof PetrelError && ['FORBIDDEN', 'INVALID'].includes(error.code)
  return (
    <main class="gate">
      <h1>Petrel</h1>
      {error === undefined && <p role="status">Connecting…</p>}
      {error !== undefined && (!wantsToken || token !== undefined) && (
        <p role="alert" class="problem">
          {messageOf(error)}
        </p>
      )}
      {error !== undefined && !wantsToken && <button onClick={() => setAttempt({ token })}>Try again</button>}
      {wantsToken && (
        <form class="stack" onSubmit={(event) => setAttempt({ token: fieldsOf(event).get('token') })}>
          <label>
            Token
            <input name="token" type="password" autocomplete="off" required autofocus />
          </label>
          <p class="faint">
            This cluster needs one, from <code>petrel token create</code>. You will see what it covers.
          </p>
          <button class="primary">Sign in</button>
        </form>
      )}
    </main>
  )
}
