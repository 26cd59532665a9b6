import type { Run } from '../../history/history.js'
import { type Finding, groupBy, type Operation } from '../../history/operation.js'
import { grouped, type Markup, markup } from './markup.js'

const [WIDTH, LEFT, RIGHT] = [1100, 130, 20]
const [LANE, PLOT, HEADING] = [17, 110, 36]
const BUCKETS = { max: 300, minMs: 250 }
const TICKS_S = [1, 2, 5, 10, 30, 60, 120, 300, 600]
/** The latency axis is logarithmic, and covers this many powers of ten, starting at 1 ms. */
const DECADES = 4

/** Collects SVG charts that share one time axis. Each chart is drawn below the previous one. */
class Canvas {
  readonly parts: Markup[] = []
  y = 0

  constructor(readonly endMs: number) {}

  x(ms: number): number {
    return LEFT + (ms / this.endMs) * (WIDTH - LEFT - RIGHT)
  }

  heading(title: string, legend: Record<string, string> = {}): void {
    const keys = Object.entries(legend).map(
      ([style, name]) => markup`<tspan dx="16" class="${style}">■</tspan> ${name}`,
    )
    this.y += HEADING
    this.parts.push(markup`<text x="${LEFT}" y="${this.y - 10}"><tspan class="title">${title}</tspan>${keys}</text>`)
  }

  rule(y: number, label: string): void {
    this.parts.push(markup`<line class="grid" x1="${LEFT}" x2="${WIDTH - RIGHT}" y1="${y}" y2="${y}"/>
      <text x="${LEFT - 8}" y="${y + 4}" text-anchor="end">${label}</text>`)
  }

  box(style: string, from: number, to: number, y: number, height: number, tip: string): void {
    const width = Math.max(1, this.x(to) - this.x(from))
    this.parts.push(markup`<rect class="${style}" x="${this.x(from)}" y="${y}" width="${width}" height="${height}">
      <title>${tip}</title></rect>`)
  }

  lane(name: string, style: string, spans: { at: number; end: number; detail: string }[]): void {
    this.rule(this.y + LANE / 2, name)
    for (const { at, end, detail } of spans) {
      this.box(style, at, end, this.y + 2, LANE - 4, `${seconds(at)} to ${seconds(end)}: ${detail}`)
    }
    this.y += LANE
  }
}

export const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`

export function timeline(run: Run, operations: Operation[], findings: Finding[]): Markup {
  const canvas = new Canvas(Math.max(1, run.end.at))
  canvas.heading(run.settings.faults.length > 0 ? 'Faults' : 'No faults')
  const faults = groupBy(run.faults, ({ name }) => name)
  for (const name of run.settings.faults) canvas.lane(name, 'fault', faults.get(name) ?? [])
  drawLeaders(canvas, run)

  const bucketMs = Math.max(BUCKETS.minMs, canvas.endMs / BUCKETS.max)
  const buckets = Array.from({ length: Math.ceil(canvas.endMs / bucketMs) }, (): Operation[] => [])
  for (const operation of operations) buckets[Math.floor(operation.return / bucketMs)]?.push(operation)
  drawThroughput(canvas, buckets, bucketMs)
  drawLatency(canvas, buckets, bucketMs)

  const upright = (style: string, ms: number): Markup =>
    markup`<line class="${style}" x1="${canvas.x(ms)}" x2="${canvas.x(ms)}" y1="${HEADING}" y2="${canvas.y}"/>`
  const stepMs = 1000 * (TICKS_S.find((step) => canvas.endMs / step <= 14_000) ?? canvas.endMs)
  const ticks = Array.from({ length: Math.floor(canvas.endMs / stepMs) + 1 }, (_, at) => at * stepMs).map(
    (ms) => markup`${upright('grid', ms)}
      <text x="${canvas.x(ms)}" y="${canvas.y + 18}" text-anchor="middle">${ms / 1000} s</text>`,
  )
  const marks = findings.map(({ at }) => at !== undefined && upright('mark', at))
  return markup`<svg viewBox="0 0 ${WIDTH} ${canvas.y + 26}" role="img"
    aria-label="Faults, leaders, throughput and latency over time">${ticks}${canvas.parts}${marks}</svg>`
}

function drawLeaders(canvas: Canvas, { leaders, end }: Run): void {
  canvas.heading('Who believes that it leads')
  for (const [node, changes] of [...groupBy(leaders, ({ node }) => node)].sort(([a], [b]) => a.localeCompare(b))) {
    const terms = changes.flatMap(({ at, term, leads }, index) =>
      leads ? [{ at, end: changes[index + 1]?.at ?? end.at, detail: `term ${term}` }] : [],
    )
    canvas.lane(node, 'leader', terms)
  }
}

function drawThroughput(canvas: Canvas, buckets: Operation[][], bucketMs: number): void {
  const legend = { ok: 'succeeded', fail: 'not applied', unknown: 'in doubt' }
  canvas.heading('Calls a second', legend)
  const rate = (calls: Operation[]): number => (calls.length * 1000) / bucketMs
  const top = Math.max(100, Math.ceil(Math.max(...buckets.map(rate)) / 100) * 100)
  canvas.y += PLOT
  for (const share of [0, 0.5, 1]) canvas.rule(canvas.y - share * PLOT, grouped(share * top))
  buckets.forEach((calls, at) => {
    let y = canvas.y
    for (const [status, name] of Object.entries(legend)) {
      const value = rate(calls.filter((call) => call.status === status))
      const height = (value / top) * PLOT
      const tip = `${seconds(at * bucketMs)}: ${Math.round(value)} a second ${name}`
      if (value > 0) canvas.box(status, at * bucketMs, (at + 1) * bucketMs, (y -= height), height, tip)
    }
  })
}

function drawLatency(canvas: Canvas, buckets: Operation[][], bucketMs: number): void {
  canvas.heading('Latency of calls that succeeded, queueing included', { ok: 'median', tail: '99th percentile' })
  canvas.y += PLOT
  const yOf = (ms: number): number => canvas.y - (Math.min(DECADES, Math.log10(Math.max(1, ms))) / DECADES) * PLOT
  for (let ms = 1; ms <= 10 ** DECADES; ms *= 10) canvas.rule(yOf(ms), ms < 1000 ? `${ms} ms` : `${ms / 1000} s`)
  buckets.forEach((calls, at) => {
    const times = calls.filter(({ status }) => status === 'ok').map((call) => call.return - call.call)
    times.sort((a, b) => a - b)
    for (const [style, share] of Object.entries({ tail: 0.99, ok: 0.5 })) {
      const ms = times[Math.floor(share * times.length)]
      if (ms === undefined) continue
      const tip = `${seconds(at * bucketMs)}: ${ms.toFixed(1)} ms`
      canvas.box(style, at * bucketMs, (at + 1) * bucketMs, yOf(ms) - 1.5, 3, tip)
    }
  })
}
