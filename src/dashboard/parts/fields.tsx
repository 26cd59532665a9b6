// Shows and reads the fields of the form that a person's task declares.
import { parseNumber } from '../typed-values.js'

export interface Binding {
  value: string
  onInput: (event: Event) => void
}

export function Field({ name, declared, binding }: { name: string; declared: string; binding: Binding }) {
  const type = declared.replace('?', '')
  const shared = { ...binding, required: type === declared }
  return (
    <label>
      <span class="wraps">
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

/** Returns the text without its outer spaces, and throws if nothing else was typed. */
export function requiredText(text: string, name: string): string {
  if (text.trim() === '') throw new Error(`${name} is required, and must not be blank.`)
  return text.trim()
}

function valueOf(name: string, declared: string, text: string): unknown {
  if (declared.startsWith('boolean')) return text === 'true'
  return /^(number|integer)/.test(declared) ? parseNumber(text.trim(), name) : text
}

/** Returns the filled-in form. An optional field that is blank is left out. */
export function answersOf(form: Record<string, string>, textOf: (name: string) => string): Record<string, unknown> {
  const answers = Object.entries(form).flatMap(([name, declared]): [string, unknown][] => {
    const text = textOf(name)
    if (!declared.endsWith('?')) requiredText(text, name)
    return text.trim() === '' ? [] : [[name, valueOf(name, declared, text)]]
  })
  return Object.fromEntries(answers)
}
