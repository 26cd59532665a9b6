// Runs the given test files in this one process, as a single tap run.
import { pathToFileURL } from 'node:url'

for (const file of process.argv.slice(2)) await import(pathToFileURL(file))
