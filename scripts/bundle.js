// Bundles the client library for browsers, and then the dashboard on top of it.
import { cpSync } from 'node:fs'
import { resolve } from 'node:path'
import { build } from 'vite'

function bundle(entry, outDir, name, { alias = [] } = {}) {
  return build({
    configFile: false,
    logLevel: 'error',
    publicDir: false,
    resolve: { alias },
    build: {
      outDir,
      emptyOutDir: false,
      minify: true,
      lib: { entry, formats: ['es'], fileName: () => `${name}.js`, cssFileName: name },
    },
  })
}

await bundle('src/browser/index.ts', 'dist/browser', 'petrel', {
  alias: [{ find: /^.*\/base\/base64\.js$/, replacement: resolve('src/browser/base64.ts') }],
})
await bundle('src/dashboard/main.tsx', 'dist/dashboard', 'dashboard', {
  alias: [{ find: 'petrel', replacement: resolve('dist/browser/petrel.js') }],
})
await bundle('src/dashboard/graph/layout-worker.ts', 'dist/dashboard', 'layout')
cpSync('src/dashboard/public', 'dist/dashboard', { recursive: true })
