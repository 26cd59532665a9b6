// Bundles the client library for browsers, and the dashboard on top of it.
import { readdirSync, readFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { build } from 'vite'

const PUBLIC = 'src/dashboard/public'

async function bundle(entry, name, alias = []) {
  const [result] = await build({
    configFile: false,
    logLevel: 'error',
    publicDir: false,
    resolve: { alias },
    build: {
      write: false,
      minify: true,
      lib: { entry, formats: ['es'], fileName: () => `${name}.js`, cssFileName: name },
    },
  })
  return Object.fromEntries(result.output.map(({ fileName, code, source }) => [fileName, code ?? source]))
}

export function bundleForBrowsers() {
  const base64 = { find: /^.*\/base\/base64\.js$/, replacement: resolve('src/browser/base64.ts') }
  return bundle('src/browser/index.ts', 'petrel', [base64])
}

/** The browser build must have been written first. */
export async function bundleDashboard() {
  const library = { find: 'petrel', replacement: resolve('dist/browser/petrel.js') }
  return {
    ...(await bundle('src/dashboard/main.tsx', 'dashboard', [library])),
    ...(await bundle('src/dashboard/graph/layout-worker.ts', 'layout')),
    ...Object.fromEntries(readdirSync(PUBLIC).map((name) => [name, readFileSync(join(PUBLIC, name))])),
  }
}
