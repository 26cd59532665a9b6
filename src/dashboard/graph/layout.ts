const POINTS_PER_INCH = 72
const REFETCH_AFTER_MS = 2000
const MAX = { nodes: 300, edges: 900, ms: 10_000 }

export interface Outline {
  nodes: { width: number; height: number; round: boolean }[]
  /** `from` and `to` are indexes into `nodes`. A label is one of the dashboard's own words, and never a user's text. */
  edges: { from: number; to: number; label: string; both: boolean }[]
}

export type Point = [x: number, y: number]

export interface Layout {
  width: number
  height: number
  centres: Point[]
  edges: { path: string; label: Point | undefined }[]
}

interface Rendered {
  bb: string
  objects?: { pos: string }[]
  edges?: { id: string; pos: string; lp?: string }[]
}

/** Tries until the node serves the script. Any other answer, such as a 503 from a proxy, must not be kept as the script. */
async function fetchScript(): Promise<string> {
  for (;;) {
    const response = await fetch('assets/layout.js').catch(() => undefined)
    const blob = response?.ok ? await response.blob().catch(() => undefined) : undefined
    if (blob) return URL.createObjectURL(blob)
    await new Promise((resolve) => setTimeout(resolve, REFETCH_AFTER_MS))
  }
}

/** The script is fetched at once, since the node that served the page may be dead when a graph is first needed. */
const script = fetchScript()

function dotOf({ nodes, edges }: Outline): string {
  return [
    'digraph { graph [rankdir=LR nodesep=0.3 ranksep=0.45 nslimit=20] node [fixedsize=true label=""] edge [fontsize=13 arrowsize=0.8]',
    ...nodes.map(({ width, height, round }, at) => {
      return `${at} [shape=${round ? 'ellipse' : 'box'} width=${width / POINTS_PER_INCH} height=${height / POINTS_PER_INCH}]`
    }),
    ...edges.map(
      ({ from, to, label, both }, at) =>
        `${from} -> ${to} [id=${at} label="${label}" dir=${both ? 'both' : 'forward'}]`,
    ),
    '}',
  ].join('\n')
}

function read({ bb, objects = [], edges = [] }: Rendered): Layout {
  const [, , width = 0, height = 0] = bb.split(',').map(Number)
  const pointOf = (text: string): Point => {
    const [x = 0, y = 0] = text.split(',').slice(-2).map(Number)
    return [x, height - y]
  }
  // A spline may begin with the tips of its arrows, as `s,x,y` and `e,x,y`.
  const pathOf = (pos: string): string => {
    const parts = pos.split(' ')
    const [start, end] = ['s', 'e'].map((tip) => parts.find((part) => part.startsWith(tip)))
    const [first = '', ...rest] = parts.filter((part) => !/^[se]/.test(part))
    const curve = `${pointOf(first).join()}C${rest.map((part) => pointOf(part).join()).join(' ')}`
    return `M${start ? `${pointOf(start).join()}L` : ''}${curve}${end ? `L${pointOf(end).join()}` : ''}`
  }
  return {
    width,
    height,
    centres: objects.map(({ pos }) => pointOf(pos)),
    edges: edges
      .sort((a, b) => Number(a.id) - Number(b.id))
      .map(({ pos, lp }) => ({ path: pathOf(pos), label: lp === undefined ? undefined : pointOf(lp) })),
  }
}

export async function layOut(outline: Outline, signal: AbortSignal): Promise<Layout> {
  const tooLarge = new Error('It is too large to draw here. "petrel draw" takes larger ones.')
  if (outline.nodes.length > MAX.nodes || outline.edges.length > MAX.edges) throw tooLarge
  const url = await script
  signal.throwIfAborted()
  const worker = new Worker(url, { type: 'module' })
  const rendered = new Promise<string>((resolve, reject) => {
    worker.onmessage = ({ data }: MessageEvent<string>) => resolve(data)
    worker.onerror = () => reject(new Error('It could not be drawn.'))
    AbortSignal.any([signal, AbortSignal.timeout(MAX.ms)]).onabort = () => reject(tooLarge)
    worker.postMessage(dotOf(outline))
  })
  return read(JSON.parse(await rendered.finally(() => worker.terminate())) as Rendered)
}
