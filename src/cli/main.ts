#!/usr/bin/env node
import { CorruptionError } from '../base/corruption.js'
import { printError, describeError } from './output.js'
import { program } from './program.js'

/** As in sysexits.h. Starting the node again will not help. */
const EXIT_DAMAGED = 65

try {
  await program.parseAsync()
} catch (error) {
  printError(describeError(error))
  process.exitCode = error instanceof CorruptionError ? EXIT_DAMAGED : 1
}
