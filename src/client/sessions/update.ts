import type { Params } from '../../api/protocol.js'
import type { SessionUpdate } from '../../api/views/sessions.js'
import { checkName, checkOptions } from '../arguments.js'
import { PetrelError } from '../../api/errors.js'
import type { ClientContext } from '../context.js'
import { definitionQuery } from '../definitions.js'

/** The options of `client.updateSession`. */
export interface UpdateSessionOptions {
  /** Values for params that the protocol declares. A value that was set with `setParams` takes precedence. */
  params?: Params
  /** The file name that error messages give for the protocol's text. */
  file?: string
  /** Applies the protocol even if the check finds a fault in it. */
  force?: boolean
  /** Only tells what the update would do, or why it would be refused. */
  dryRun?: boolean
}

export async function updateSession(
  context: ClientContext,
  name: string,
  protocol: unknown,
  options: UpdateSessionOptions,
): Promise<SessionUpdate> {
  const session = checkName(name, 'session')
  checkOptions(options, ['params', 'file', 'force', 'dryRun'], 'updateSession')
  const { dryRun = false, ...source } = options
  if (typeof dryRun !== 'boolean') throw new PetrelError('INVALID', 'the option dryRun is true or false')
  const query = definitionQuery('protocol', protocol, source, 'updateSession')
  // The update has a check of its own, which starts from the session's present marking.
  const change = { session, definition: await context.query({ ...query, force: true }), force: query.force }
  const update = await context.query({ type: 'session-update', ...change })
  if (!dryRun) await context.operate({ type: 'update-session', ...change })
  return update
}
