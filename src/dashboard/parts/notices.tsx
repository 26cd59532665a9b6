// Shows the result of a change at the foot of the window, even if the row that caused it has gone. A notice stays until
// it is dismissed, or until the user starts another change or opens another page.
import type { ComponentChildren } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { Problem } from './problem.js'

interface Notice {
  key: string
  content: ComponentChildren
}

let update: (change: (notices: Notice[]) => Notice[]) => void = () => undefined

const show = (key: string, content: ComponentChildren): void =>
  update((before) => [...before.filter((notice) => notice.key !== key), { key, content }])

/** Shows a warning. */
export const notify = (text: string): void => show(text, <Problem error={new Error(text)} />)

export const notifyFailure = (subject: string, error: unknown): void =>
  show(subject, <Problem subject={subject} error={error} />)

/** Confirms that a change has been made. */
export const announce = (content: ComponentChildren): void =>
  show(
    'done',
    <p role="status" class="note good">
      {content}
    </p>,
  )

/** Call this when the user starts another change, since an earlier notice would look like that change's result. */
export const clearNotices = (): void => update(() => [])

export function Notices() {
  const [notices, setNotices] = useState<Notice[]>([])
  useEffect(() => {
    update = setNotices
    addEventListener('hashchange', clearNotices)
    return () => removeEventListener('hashchange', clearNotices)
  }, [])
  return (
    <div class="notices">
      {notices.map((notice) => (
        <div key={notice.key} class="card bar">
          {notice.content}
          <button onClick={() => setNotices(notices.filter((other) => other !== notice))}>Dismiss</button>
        </div>
      ))}
    </div>
  )
}
