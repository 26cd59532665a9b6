import { connect, PetrelError } from 'petrel'
import type { ComponentChildren } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { messageOf } from '../base/assert.js'
import { discardAllDrafts } from './drafts.js'
import { type Cluster, ClusterContext } from './live.js'
import { fieldsOf } from './parts/forms.js'

const TOKEN_KEY = 'petrel.token'
/** This time is shorter than the library's default, so that a page soon names the cause of an outage. */
const RETRY_FOR_MS = 5000
const RECONNECT_AFTER_MS = 1000

const isAboutToken = (error: unknown): boolean =>
  error instanceof PetrelError && ['FORBIDDEN', 'INVALID'].includes(error.code)

/** Connects, and asks for a token if the cluster needs one or refuses the one it has. A token lasts as long as the tab. */
export function SignIn({ children }: { children: (signOut?: () => void) => ComponentChildren }) {
  const [attempt, setAttempt] = useState({ token: sessionStorage.getItem(TOKEN_KEY) ?? undefined })
  const [{ cluster, error }, setOutcome] = useState<{ cluster?: Cluster; error?: unknown }>({})
  const { token } = attempt
  useEffect(() => {
    const options = { token, retryFor: RETRY_FOR_MS }
    let isWanted = true
    let retry: ReturnType<typeof setTimeout> | undefined
    let connecting = open()
    const close = (): void => void connecting.then((client) => client?.close())

    function onFailure(reason: unknown): undefined {
      if (!isWanted) return
      setOutcome({ error: reason })
      close()
      if (isAboutToken(reason)) sessionStorage.removeItem(TOKEN_KEY)
      else retry = setTimeout(() => void (connecting = open()), RECONNECT_AFTER_MS)
    }

    async function open() {
      const client = await connect({ ...options, endpoints: new URL('.', location.href).href }).catch(onFailure)
      if (!client || !isWanted) return client
      if (token !== undefined) sessionStorage.setItem(TOKEN_KEY, token)
      const connectTo = (endpoints: string) => connect({ ...options, endpoints, discover: false })
      setOutcome({ cluster: { client, connectTo, onTokenRefused: onFailure } })
      return client
    }

    return () => {
      isWanted = false
      clearTimeout(retry)
      close()
    }
  }, [attempt])

  const tryToken = (next: string | undefined): void => {
    // The effect runs only after a render, in which the earlier attempt's error would be blamed on the new token.
    setOutcome({})
    setAttempt({ token: next })
  }
  const signOut = (): void => {
    sessionStorage.removeItem(TOKEN_KEY)
    discardAllDrafts()
    tryToken(undefined)
  }
  if (cluster) {
    return <ClusterContext value={cluster}>{children(token === undefined ? undefined : signOut)}</ClusterContext>
  }
  const needsToken = isAboutToken(error)
  return (
    <main class="sign-in">
      <h1>Petrel</h1>
      {error === undefined && <p role="status">Connecting…</p>}
      {error !== undefined && !needsToken && (
        <>
          <p role="alert" class="problem">
            Cannot connect: {messageOf(error)}. This page keeps trying.
          </p>
          {token !== undefined && <button onClick={signOut}>Sign out</button>}
        </>
      )}
      {needsToken && token !== undefined && (
        <p role="alert" class="problem">
          Your token was refused: {messageOf(error)}. Sign in with another.
        </p>
      )}
      {needsToken && (
        <form class="stack" onSubmit={(event) => tryToken(fieldsOf(event).get('token'))}>
          <label>
            Token
            <input name="token" type="password" autocomplete="off" required autofocus />
          </label>
          <p class="faint">
            This cluster needs a token from <code>petrel token create</code>. You will see only what it covers.
          </p>
          <button class="primary">Sign in</button>
        </form>
      )}
    </main>
  )
}
