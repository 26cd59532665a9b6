import { join } from 'node:path'
import { type Access, checkAccess } from '../client/connection/access.js'
import { readAccessFile } from '../client/connection/environment.js'
import type { NodeConfig } from '../node/config.js'
import { FILES } from './layout.js'

/** Reads the token and certificate authority with which a node's watchdog connects. The environment is ignored. */
export async function accessOf({ folder, tls, tokensRequired }: NodeConfig): Promise<Access> {
  const token = tokensRequired ? await readAccessFile("the watchdog's token", join(folder, FILES.token)) : undefined
  return checkAccess({ token, tls: tls && { ca: await readAccessFile('tls.ca', tls.ca) } })
}
