// Bundles the client library or the test kit for Node, as one ES module and one CommonJS module that need no other file.
import { resolve } from 'node:path'
import { bundleForNode } from './node.js'

const REAL_TIMERS = resolve('dist/src/client/real-timers.js')
/** Maps each global that a test runner can fake to the export of real-timers.ts that replaces it. */
const REPLACED = {
  setTimeout: 'setTimeout',
  clearTimeout: 'clearTimeout',
  setImmediate: 'setImmediate',
  queueMicrotask: 'queueMicrotask',
  'process.nextTick': 'nextTick',
  'process.hrtime': 'hrtime',
  'performance.now': 'now',
}
const inject = Object.fromEntries(Object.entries(REPLACED).map(([global, name]) => [global, [REAL_TIMERS, name]]))

const keeper = await bundleForNode('dist/src/client/lease/keeper-worker.js', 'source', { format: 'cjs', minify: true })

/** The modules that have other contents in a bundle. */
const SUBSTITUTES = {
  [resolve('dist/src/client/lease/keeper-entry.js')]: `export const KEEPER_ENTRY = ${JSON.stringify(keeper.source)}`,
  [resolve('dist/src/testing/real-time.js')]:
    `export { setImmediate, setTimeout, clearTimeout, now as realNow } from ${JSON.stringify(REAL_TIMERS)}`,
}

/** Returns NAME.mjs and NAME.cjs. */
export async function bundleLibrary(input, name) {
  const options = { inject, plugins: [{ name: 'substitutes', load: (id) => SUBSTITUTES[id] }] }
  return {
    ...(await bundleForNode(input, `${name}.mjs`, { ...options, format: 'esm' })),
    ...(await bundleForNode(input, `${name}.cjs`, { ...options, format: 'cjs' })),
  }
}
