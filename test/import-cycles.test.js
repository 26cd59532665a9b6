import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import t from 'tap'
import ts from 'typescript'

const withoutExtension = (path) => path.replace(/\.(js|tsx?)$/, '')

/** Maps each module to the modules that it imports. TypeScript's scanner also finds type-only and dynamic imports. */
function importGraphOf(sources) {
  return new Map(
    sources.map(([file, text]) => [
      withoutExtension(file),
      ts
        .preProcessFile(text)
        .importedFiles.filter(({ fileName }) => fileName.startsWith('.'))
        .map(({ fileName }) => withoutExtension(join(dirname(file), fileName))),
    ]),
  )
}

/** Searches depth first, and returns a cycle for each import that leads back into the current path. */
function cyclesOf(graph) {
  const cycles = []
  const visited = new Set()
  const visit = (module, path) => {
    if (path.includes(module)) cycles.push([...path.slice(path.indexOf(module)), module].join(' -> '))
    if (visited.has(module)) return
    visited.add(module)
    for (const imported of graph.get(module) ?? []) visit(imported, [...path, module])
  }
  for (const module of graph.keys()) visit(module, [])
  return cycles
}

t.test('a cycle is found through any kind of import', async (t) => {
  const sources = [
    ['x/a.ts', "import type { B } from './b.js'"],
    ['x/b.tsx', "export * from '../y/c.js'"],
    ['y/c.ts', "const a = await import('../x/a.js')"],
  ]
  t.same(cyclesOf(importGraphOf(sources)), ['x/a -> x/b -> y/c -> x/a'])
  t.same(cyclesOf(importGraphOf(sources.slice(1))), [])
})

t.test('no file in src/ or chaos/ imports itself through other files', async (t) => {
  const sources = ['src', 'chaos']
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name)))
    .filter((file) => /\.tsx?$/.test(file))
    .map((file) => [file, readFileSync(file, 'utf8')])
  const graph = importGraphOf(sources)
  t.ok(graph.get('src/node/node').includes('src/replica/replica'))
  t.same(cyclesOf(graph), [])
})
