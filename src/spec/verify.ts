import type { OperationOf } from '../api/commands.js'
import { checkGroupSizes, compileDefinition } from './definition.js'
import { verifyWorkflow } from './workflow/read.js'

/** Validates the definition in an operation, which a client may have written itself. Returns the text for the log. */
export function verifyDefinition(
  { type, definition }: OperationOf<'create' | 'update-session' | 'deploy'>,
  clusterVersion?: number,
): string {
  if (type === 'deploy') return verifyWorkflow(definition, clusterVersion)
  checkGroupSizes(compileDefinition(definition))
  return definition
}
