/** HTML that is already escaped, and so is safe to put in a page. */
export class Markup {
  constructor(readonly text: string) {}
}

type Part = Markup | string | number | undefined | false | Part[]

/** A template tag that escapes every interpolated value, except values that are already `Markup`. */
export function markup(strings: TemplateStringsArray, ...parts: Part[]): Markup {
  return new Markup(strings.map((text, at) => text + render(parts[at])).join(''))
}

function render(part: Part): string {
  if (part === undefined || part === false) return ''
  if (part instanceof Markup) return part.text
  if (Array.isArray(part)) return part.map(render).join('')
  if (typeof part === 'number') return String(Math.round(part * 10) / 10)
  return part.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)
}

export const grouped = (count: number): string => count.toLocaleString('en-US')

/** Renders a table. Columns of numbers and their headings are aligned to the right. */
export function table(headings: string[], rows: (string | number)[][]): Markup {
  const align = (column: number): string => (typeof rows[0]?.[column] === 'number' ? 'number' : '')
  const cell = (value: string | number, column: number): Markup =>
    markup`<td class="${align(column)}">${typeof value === 'number' ? grouped(value) : value}</td>`
  return markup`<table><tr>${headings.map((text, column) => markup`<th class="${align(column)}">${text}</th>`)}</tr>
    ${rows.map((row) => markup`<tr>${row.map(cell)}</tr>`)}</table>`
}
