// The routes that serve the dashboard's files.
import { readFile } from 'node:fs/promises'
import type { ServerResponse } from 'node:http'
import { PetrelError } from '../../../api/errors.js'
import { route } from '../route.js'

const FOLDER = new URL('../../../../dashboard/', import.meta.url)

const TYPES = new Map([
  ['index.html', 'text/html'],
  ['dashboard.js', 'text/javascript'],
  ['dashboard.css', 'text/css'],
  ['layout.js', 'text/javascript'],
  ['icon.svg', 'image/svg+xml'],
])

/** The content security policy. Sockets may go to any address since members change, and Graphviz needs WebAssembly. */
const POLICY = [
  "default-src 'none'",
  "script-src 'self' 'wasm-unsafe-eval'",
  "style-src 'self'",
  "img-src 'self'",
  'worker-src blob:',
  "connect-src 'self' ws: wss:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join('; ')

/** Each file is read once and shared by all responses, because these routes need no token and have no limit. */
const contents = new Map<string, Promise<Buffer>>()

async function serve(name: string, response: ServerResponse): Promise<void> {
  const type = TYPES.get(name)
  if (!type) throw new PetrelError('NOT_FOUND', 'the dashboard has no such file')
  if (!contents.has(name)) contents.set(name, readFile(new URL(name, FOLDER)))
  const content = await contents.get(name)
  response.setHeader('content-type', `${type}; charset=utf-8`).setHeader('content-security-policy', POLICY).end(content)
}

/** The files contain none of the cluster's data, so they need no token. */
export const DASHBOARD_ROUTES = [
  route({
    name: 'getDashboard',
    method: 'GET',
    path: '/',
    summary: 'The dashboard.',
    access: 'public',
    answer: { writes: 'text/html' },
    handle: ({ response }) => serve('index.html', response),
  }),
  route({
    name: 'getDashboardFile',
    method: 'GET',
    path: '/assets/{file}',
    summary: "The dashboard's scripts and styles.",
    access: 'public',
    answer: { writes: '*/*' },
    handle: ({ params, response }) => serve(params.file, response),
  }),
]
