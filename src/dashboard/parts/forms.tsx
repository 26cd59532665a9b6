import type { ComponentChildren } from 'preact'
import { useRef, useState } from 'preact/hooks'
import { announce, clearNotices, notifyFailure } from './notices.js'

/** Stops the browser from submitting a form, and returns its fields. */
export function fieldsOf(event: Event): Map<string, string> {
  event.preventDefault()
  return new Map([...new FormData(event.currentTarget as HTMLFormElement)] as [string, string][])
}

/** Runs one change at a time. A change that is asked for while another is under way is dropped. */
export function useAction(onError: (error: unknown) => void) {
  const [busy, setBusy] = useState(false)
  // State changes only with the next render, which may come after a second click.
  const isRunning = useRef(false)
  async function attempt(change: () => unknown): Promise<void> {
    setBusy((isRunning.current = true))
    clearNotices()
    try {
      await change()
    } catch (error) {
      onError(error)
    }
    setBusy((isRunning.current = false))
  }
  return { busy, run: (change: () => unknown): void => void (isRunning.current || attempt(change)) }
}

interface ActionProps {
  act: () => Promise<unknown>
  /**
   * The user must confirm this question first. Rows move as others come and go, so the question must name what the
   * action applies to.
   */
  question: string
  /** The message that confirms the change, if the page would otherwise show no sign of it. */
  done?: string
  onDone: () => void
  children: string
}

/** Shows a button for a change that cannot be undone. */
export function Action({ act, question, done, onDone, children }: ActionProps): ComponentChildren {
  const [subject = ''] = question.split(/\?(?:\n|$)/)
  const { busy, run } = useAction((error) => notifyFailure(subject, error))
  const onClick = (event: Event): void => {
    event.preventDefault()
    run(async () => {
      if (!confirm(question)) return
      await act().finally(onDone)
      if (done !== undefined) announce(done)
    })
  }
  return (
    <button type="button" aria-disabled={busy} onClick={onClick}>
      {children}
    </button>
  )
}
