#!/usr/bin/env node
import { DamageError } from '../base/damage.js'
import { complain, describeError } from './output.js'
import { program } from './program.js'

/** As in sysexits.h. Starting the node again will not help. */
const EXIT_DAMAGED = 65

try {
  await program.parseAsync()
} catch (error) {
  complain(describeError(error))
  process.exitCode = error instanceof DamageError ? EXIT_DAMAGED : 1
}
