import type { ComponentChildren } from 'preact'
import { useState } from 'preact/hooks'
import { messageOf } from '../../base/assert.js'

/** Takes over the submitting of a form. */
export function fieldsOf(event: Event): Map<string, string> {
  event.preventDefault()
  return new Map([...new FormData(event.currentTarget as HTMLFormElement)] as [string, string][])
}

export const Problem = ({ error }: { error: unknown }) =>
  error === undefined ? null : (
    <p role="alert" class="problem">
      {messageOf(error)}
    </p>
  )

/** Runs one change at a time, and keeps why the last was refused. */
export function useAction(onDone?: () => void) {
  const [state, setState] = useState<{ busy?: boolean; error?: unknown }>({})
  const attempt = async (change: () => unknown): Promise<void> => {
    setState({ busy: true })
    try {
      await change()
      setState({})
      onDone?.()
    } catch (error) {
      setState({ error })
    }
  }
  return { ...state, run: (change: () => unknown): void => void (state.busy ?? attempt(change)) }
}

interface ActionProps {
  act: () => Promise<unknown>
  /** For a change that cannot be undone. */
  question?: string
  onDone?: () => void
  children: ComponentChildren
}

export function Action({ act, question, onDone, children }: ActionProps) {
  const { busy, error, run } = useAction(onDone)
  return (
    <>
      <button
        type="button"
        aria-disabled={busy}
        onClick={() => (question === undefined || confirm(question)) && run(act)}
      >
        {children}
      </button>
      <Problem error={error} />
    </>
  )
}

export function parseJson(text: string, subject: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    throw new Error(`${subject} is not valid JSON`)
  }
}
