#!/usr/bin/env node
// The entry point of the `petrel` command. Scripts wait for `exec` before every job, and most of its time would go into
// loading some 250 modules, so it runs from a bundle that scripts/bundle/exec.js makes.
import { createRequire } from 'node:module'
import type * as Loader from './commands/exec/bundle-loader.js'

const { run } =
  process.argv[2] === 'exec'
    ? (createRequire(import.meta.url)('../../bundles/exec/loader.js') as typeof Loader).load()
    : await import('./run.js')
await run()
