// Runs the command that the process's arguments name. The commands are listed in program.ts.
import { CorruptionError } from '../base/corruption.js'
import { printError, describeError } from './output.js'
import { program } from './program.js'

/** This is EX_DATAERR of sysexits.h. The status tells an init system that starting the node again will not help. */
const EXIT_DAMAGED = 65

export async function run(): Promise<void> {
  try {
    await program.parseAsync()
  } catch (error) {
    printError(describeError(error))
    process.exitCode = error instanceof CorruptionError ? EXIT_DAMAGED : 1
  }
}
