import { useEffect, useState } from 'preact/hooks'
import { messageOf } from '../../base/assert.js'
import { clipped } from '../format.js'
import type { Tone } from '../parts/badge.js'
import { type Layout, layOut, type Outline } from './layout.js'

const MAX_NAME_LENGTH = 28
const MARGIN = 6
/** Below this share of its size a graph scrolls, and shrinks no further. */
const MIN_SCALE = 0.7
const EDGE_KINDS = ['flow', 'hold', 'need', 'unless', 'other'] as const

export interface Figure {
  name: string
  /** The text that changes while the page is open. It does not affect the layout, so the figures stay in place. */
  state: string
  tone: Tone
  round?: boolean
}

export interface Link {
  from: number
  to: number
  kind: (typeof EDGE_KINDS)[number]
  label?: string
}

const ruler = document.createElement('canvas').getContext('2d')

function sizeOf({ name, round = false }: Figure): Outline['nodes'][number] {
  if (ruler) ruler.font = '600 14px system-ui'
  const text = Math.ceil(ruler?.measureText(clipped(name, MAX_NAME_LENGTH)).width ?? 0)
  return round
    ? { width: Math.max(84, 1.2 * text + 28), height: 64, round }
    : { width: Math.max(100, text + 24), height: 50, round }
}

/** Graphviz is given only sizes. The drawing is made here, so that users' text is never markup. */
export function Graph({ title, figures, links }: { title: string; figures: Figure[]; links: Link[] }) {
  const edges = links.map(({ from, to, kind, label = '' }) => ({ from, to, label, both: kind === 'hold' }))
  const outline = { nodes: figures.map(sizeOf), edges }
  const shape = JSON.stringify(outline)
  const [drawn, setDrawn] = useState<{ shape?: string; layout?: Layout; error?: unknown }>({})
  useEffect(() => {
    const controller = new AbortController()
    layOut(outline, controller.signal).then(
      (layout) => controller.signal.aborted || setDrawn({ shape, layout }),
      (error: unknown) => controller.signal.aborted || setDrawn({ shape, error }),
    )
    return () => controller.abort()
  }, [shape])
  const { layout, error } = drawn.shape === shape ? drawn : {}
  if (!layout) return <p class="faint">{error === undefined ? 'Drawing…' : messageOf(error)}</p>
  const [width, height] = [layout.width + 2 * MARGIN, layout.height + 2 * MARGIN]
  const style = { maxWidth: `${width}px`, minWidth: `${MIN_SCALE * width}px` }
  return (
    <div class="scroll" tabIndex={0} role="group" aria-label={title}>
      <svg class="graph" viewBox={`${-MARGIN} ${-MARGIN} ${width} ${height}`} style={style}>
        {EDGE_KINDS.map((kind) => (
          <marker
            id={kind}
            class={`edge ${kind}`}
            viewBox="-1 -1 12 12"
            refX="10"
            refY="5"
            markerWidth="8"
            markerHeight="8"
            orient="auto-start-reverse"
          >
            {kind === 'need' || kind === 'unless' ? <circle cx="6" cy="5" r="4" /> : <path d="M0,1L10,5L0,9z" />}
          </marker>
        ))}
        {links.map(({ kind, label }, at) => {
          const { path, label: [x, y] = [] } = layout.edges[at] ?? {}
          return (
            <g class={`edge ${kind}`}>
              <path d={path} marker-end={`url(#${kind})`} marker-start={kind === 'hold' ? 'url(#hold)' : undefined} />
              {label && (
                <text x={x} y={y}>
                  {label}
                </text>
              )}
            </g>
          )
        })}
        {figures.map((figure, at) => {
          const { width: w, height: h } = outline.nodes[at] ?? sizeOf(figure)
          const { name, state, tone, round } = figure
          return (
            <g
              class={`figure ${tone}`}
              transform={`translate(${layout.centres[at]?.join()})`}
              role="img"
              aria-label={`${name}: ${state}`}
            >
              <title>{name}</title>
              {round ? <ellipse rx={w / 2} ry={h / 2} /> : <rect x={-w / 2} y={-h / 2} width={w} height={h} rx="8" />}
              <text class="name" y={state ? -9 : 0}>
                {clipped(name, MAX_NAME_LENGTH)}
              </text>
              <text y="11">{state}</text>
            </g>
          )
        })}
      </svg>
    </div>
  )
}
