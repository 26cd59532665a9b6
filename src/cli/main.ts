#!/usr/bin/env node
// The entry point of the `petrel` command. Scripts wait for `exec` before every job, and most of its time would go into
// loading some 250 modules, so it runs from a bundle of run.ts that scripts/bundle/exec.js makes.
import { createRequire } from 'node:module'

const { run } =
  process.argv[2] === 'exec'
    ? (createRequire(import.meta.url)('../../bundles/exec/run.js') as typeof import('./run.js'))
    : await import('./run.js')
await run()
