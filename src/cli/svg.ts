// Lays out a diagram with Graphviz, and renders it as SVG.
import { runInNewContext } from 'node:vm'
import { instance } from '@viz-js/viz'
import type { Diagram } from '../petri/diagram.js'
import { type Layout, toDot } from '../petri/dot.js'

interface Attempt {
  layout: Layout
  nodes: number
  links: number
  timeoutMs: number
}

/** The layered layout is tried first. A net's size does not bound the time of a layout, so each has a timeout too. */
const LAYERED: Attempt = { layout: 'layered', nodes: 500, links: 700, timeoutMs: 5000 }
const LOOSE: Attempt = { layout: 'loose', nodes: 2000, links: 10_000, timeoutMs: 20_000 }

export async function renderSvg(picture: Diagram, attempts = [LAYERED, LOOSE]): Promise<string> {
  const nodes = picture.places.length + picture.steps.length
  const links = picture.links.length
  for (const attempt of attempts) {
    if (nodes > attempt.nodes || links > attempt.links) continue
    const svg = await layOut(toDot(picture, attempt.layout), attempt.timeoutMs)
    if (svg !== undefined) return svg
  }
  const limit = `at most ${LOOSE.nodes} nodes and ${LOOSE.links} arcs are laid out, within ${LOOSE.timeoutMs / 1000} s`
  throw new Error(`a net of ${nodes} nodes and ${links} arcs is too large to draw; ${limit}`)
}

async function layOut(dot: string, timeout: number): Promise<string | undefined> {
  // Each layout gets a new Graphviz instance, because an instance that was interrupted cannot be used again.
  const viz = await instance()
  const render = (): string => viz.renderString(dot, { format: 'svg' })
  try {
    // Graphviz runs synchronously, so only the timeout of a `vm` script can interrupt it.
    return runInNewContext('render()', { render }, { timeout }) as string
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_SCRIPT_EXECUTION_TIMEOUT') return undefined
    throw error
  }
}
