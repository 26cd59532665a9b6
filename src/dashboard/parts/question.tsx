// Asks in a dialog for what a change needs: who acts, why, and any values. The dialog belongs to the whole page, so it
// stays open with its text if the row that opened it goes.
import type { ComponentChildren } from 'preact'
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks'
import { discardDraft, useDraft } from '../drafts.js'
import { parseJson } from '../typed-values.js'
import { answersOf, type Binding, Field, requiredText } from './fields.js'
import { useAction } from './forms.js'
import { announce, notifyFailure } from './notices.js'
import { usePerson } from './person.js'
import { Problem } from './problem.js'

export interface Answer {
  by?: string
  cause?: string
  /** The filled-in `form`. */
  fields: Record<string, unknown>
  /** The value that was typed as JSON, which is null if nothing was typed. */
  json: unknown
  /** It is the same for each try in one dialog, so a change that takes an id counts once after an unknown outcome. */
  id: string
}

export interface Question {
  /** The title names what the change applies to, because rows move as others come and go. */
  title: string
  explanation?: ComponentChildren
  /** The fields to ask for, declared as in a task's `form`. */
  form?: Record<string, string>
  /** The label of a box for one JSON value. */
  json?: string
  /** What the run's history can record about the change. */
  asks?: 'who' | 'who and why'
  /** The label of the button that makes the change. */
  verb: string
  /** Makes the change, and resolves with the message that confirms it. Without it, the dialog only explains. */
  act?: (answer: Answer) => Promise<ComponentChildren>
}

type OpenQuestion = Question & { onDone?: () => void }

let open: (question: OpenQuestion) => void = () => undefined

interface AskProps {
  /** Returns the question when the button is pressed. It may first read what the question depends on. */
  question: () => Question | Promise<Question>
  onDone?: () => void
  children: string
}

/** Shows a button that opens a question. */
export function Ask({ question, onDone, children }: AskProps) {
  const { busy, run } = useAction((error) => notifyFailure(children, error))
  const ask = async (): Promise<void> => open({ ...(await question()), onDone })
  return (
    <button type="button" aria-haspopup="dialog" aria-disabled={busy} onClick={() => run(ask)}>
      {children}
    </button>
  )
}

function QuestionDialog({ question, onClose }: { question: OpenQuestion; onClose: () => void }) {
  const { title, explanation, form = {}, json, asks, verb, act, onDone } = question
  const dialog = useRef<HTMLDialogElement>(null)
  const person = usePerson()
  const [lastName, setLastName] = useDraft('who acts', '')
  const [who, setWho] = useState(person || lastName)
  const draftKey = `question ${title}`
  const [typed, setTyped] = useDraft<Record<string, string>>(draftKey, {})
  const [id] = useState(() => crypto.getRandomValues(new Uint32Array(2)).join('-'))
  const [error, setError] = useState<unknown>()
  const { busy, run } = useAction((thrown) => (dialog.current?.open ? setError(thrown) : notifyFailure(verb, thrown)))
  useLayoutEffect(() => dialog.current?.showModal(), [])
  const close = (): void => dialog.current?.close()
  const textOf = (key: string): string => typed[key] ?? ''
  const binding = (value: string, change: (text: string) => void): Binding => ({
    value,
    onInput(event) {
      setError(undefined)
      change((event.currentTarget as HTMLInputElement).value)
    },
  })
  const bind = (key: string): Binding => binding(textOf(key), (text) => setTyped({ ...typed, [key]: text }))

  async function submit(): Promise<void> {
    setError(undefined)
    const answer: Answer = {
      id,
      fields: answersOf(form, (name) => textOf(`field ${name}`)),
      json: parseJson(textOf('json').trim() || 'null', json ?? ''),
      by: asks && requiredText(who, 'A name'),
      cause: textOf('cause').trim() || undefined,
    }
    if (asks) setLastName(who)
    const message = await act?.(answer).finally(onDone)
    discardDraft(draftKey)
    close()
    announce(message)
  }

  function onSubmit(event: Event): void {
    event.preventDefault()
    run(submit)
  }

  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <form class="stack" onSubmit={onSubmit}>
        <h2>{title}</h2>
        {explanation && <div class="stack">{explanation}</div>}
        {Object.entries(form).map(([name, declared]) => (
          <Field name={name} declared={declared} binding={bind(`field ${name}`)} />
        ))}
        {json !== undefined && (
          <label>
            <span>
              {json} <span class="faint">(JSON, optional)</span>
            </span>
            <textarea {...bind('json')} rows={3} />
          </label>
        )}
        {act && asks && <Field name="Who acts" declared="string" binding={binding(who, setWho)} />}
        {act && asks === 'who and why' && <Field name="Why" declared="string?" binding={bind('cause')} />}
        {error !== undefined && <Problem error={error} />}
        <div class="row">
          {act && (
            <button class="primary" aria-disabled={busy}>
              {verb}
            </button>
          )}
          <button type="button" onClick={close}>
            Close
          </button>
        </div>
      </form>
    </dialog>
  )
}

/** Shows the question that is open, if there is one. */
export function Questions() {
  const [question, setQuestion] = useState<OpenQuestion>()
  const forget = (): void => setQuestion(undefined)
  useEffect(() => {
    open = setQuestion
    addEventListener('hashchange', forget)
    return () => removeEventListener('hashchange', forget)
  }, [])
  return question ? <QuestionDialog key={question} question={question} onClose={forget} /> : null
}
