import type { DiagramLink, LinkKind, Diagram, PlaceShape, StepShape } from './diagram.js'

/**
 * The layout of a drawing. `layered` is the easiest to read. `loose` has straight lines and no frames, and takes far
 * less time for a large or tangled net.
 */
export type Layout = 'layered' | 'loose'

const INK = '#1f2933'
const FAINT = '#52606d'
const MAX_DOTS = 5
const NAME_COLUMNS = 22
const NOTE_COLUMNS = 36
const HEADING_COLUMNS = 90
const MAX_LINES = 8
const MAX_NOTES = 24

const GAP = '<tr><td height="14"></td></tr>'

const LAYOUTS: Record<Layout, string> = {
  layered: 'layout=dot rankdir=LR nodesep=0.35 ranksep=0.45 nslimit=20',
  loose: 'layout=sfdp overlap=scale splines=false outputorder=edgesfirst',
}

/**
 * The style of each kind of link. Kinds differ in line, arrowhead or direction, so that colour is never the only
 * difference.
 */
const LINK_STYLES: Record<LinkKind, [colour: string, attributes: string]> = {
  take: [INK, ''],
  give: [INK, ''],
  hold: ['#1d4ed8', 'dir=both penwidth=1.6'],
  spend: ['#7e22ce', 'dir=both arrowtail=empty style=dashed penwidth=1.6'],
  need: ['#047857', 'style=dashed arrowhead=dot'],
  unless: ['#b91c1c', 'arrowhead=odot'],
  preempts: ['#b45309', 'style=dotted penwidth=1.6 arrowhead=vee constraint=false'],
}

/** Writes the diagram in Graphviz's DOT language. Each shape's id becomes the id of its SVG element. */
export function toDot(diagram: Diagram, layout: Layout = 'layered'): string {
  const { title, notes, places, steps, links, frames } = diagram
  const heading = [...rows(title, HEADING_COLUMNS, 16), ...noteRows(notes, HEADING_COLUMNS), GAP]
  const frameOf = new Map(frames.flatMap(({ label, members }) => members.map((id) => [id, label] as const)))
  const framed = <T extends PlaceShape | StepShape>(shape: T): T => {
    const label = layout === 'loose' ? frameOf.get(shape.id) : undefined
    return label === undefined ? shape : { ...shape, notes: [...shape.notes, label] }
  }
  const clusters = frames.map(
    ({ label, members }, at) =>
      `subgraph cluster${at} { style="rounded,dashed" color="#9aa5b1" ` +
      `label=${table(noteRows([label], NOTE_COLUMNS))} ${members.join(' ')} }`,
  )
  return [
    'digraph net {',
    `graph [${LAYOUTS[layout]} pad=0.25 fontname=Helvetica labelloc=t label=${table(heading)}]`,
    `node [fontname=Helvetica color="${INK}"]`,
    'edge [fontname=Helvetica fontsize=10 arrowsize=0.75]',
    ...places.map(framed).map(placeNode),
    ...steps.map(framed).map(stepNode),
    ...(layout === 'layered' ? clusters : []),
    ...links.map(edge),
    '}',
  ].join('\n')
}

function placeNode({ id, name, notes, tokens }: PlaceShape): string {
  const label = table([...rows(name, NAME_COLUMNS, 12), ...tokenRows(tokens), ...noteRows(notes, NAME_COLUMNS)])
  const fill = tokens > 0 ? '#fef9c3' : 'white'
  const look = `shape=ellipse width=0.6 height=0.6 margin=0.02 style=filled fillcolor="${fill}"`
  return `${id} [id=${id} class=place tooltip="tokens: ${tokens}" ${look} label=${label}]`
}

function tokenRows(tokens: number): string[] {
  if (tokens === 0) return []
  return rows(tokens > 0 && tokens <= MAX_DOTS ? '●'.repeat(tokens) : `${tokens}`, NAME_COLUMNS, 13)
}

function stepNode({ id, name, notes, instant }: StepShape): string {
  const label = table([...rows(name, NAME_COLUMNS, 12), ...noteRows(notes, NOTE_COLUMNS)])
  const fill = instant ? '#e4e7eb' : '#dbeafe'
  const look = `shape=box width=0.4 height=0.4 style="${instant ? '' : 'rounded,'}filled" fillcolor="${fill}"`
  return `${id} [id=${id} class=step ${look} label=${label}]`
}

function edge({ kind, from, to, label }: DiagramLink): string {
  const [colour, attributes] = LINK_STYLES[kind]
  const text = label === '' ? '' : ` label=<${escape(label)}>`
  return `${from} -> ${to} [class=${kind} color="${colour}" fontcolor="${colour}" ${attributes}${text}]`
}

function table(content: string[]): string {
  return `<<table border="0" cellspacing="0" cellpadding="1">${content.join('')}</table>>`
}

function noteRows(notes: string[], columns: number): string[] {
  const left = notes.length - MAX_NOTES
  const shown = left > 0 ? [...notes.slice(0, MAX_NOTES), `and ${left} more`] : notes
  return shown.flatMap((note) => rows(note, columns, 10, FAINT))
}

function rows(text: string, columns: number, size: number, colour = INK): string[] {
  return wrap(text, columns).map(
    (line) => `<tr><td><font point-size="${size}" color="${colour}">${escape(line)}</font></td></tr>`,
  )
}

/**
 * Breaks text into lines at spaces, and inside a word only if the word is far too long. Empty text becomes one space,
 * because Graphviz refuses an empty line.
 */
function wrap(text: string, columns: number): string[] {
  const pieces = new RegExp(`\\S.{0,${columns - 1}}(?= |$)|\\S{1,${2 * columns}}`, 'gu')
  const lines = text.replace(/\s+/g, ' ').trim().match(pieces) ?? [' ']
  return lines.length > MAX_LINES ? [...lines.slice(0, MAX_LINES - 1), '…'] : lines
}

/**
 * Escapes a user's text for a label. Graphviz reads a label first as XML, and then expands its own escapes such as \N.
 * XML cannot hold control characters, so those are written out as their codes.
 */
function escape(text: string): string {
  return text
    .replace(/[\p{Cc}\p{Cs}\p{Bidi_Control}\ufffe\uffff]/gu, codeOf)
    .replaceAll('\\', '\\\\')
    .replace(/[&<>"[\]]/g, (character) => `&#${character.charCodeAt(0)};`)
}

const codeOf = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`
