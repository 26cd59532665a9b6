// Reads credentials from environment variables and files. Only Node uses this, since a browser has neither.
import { SECRET_PREFIX } from '../../api/admin.js'
import { PetrelError } from '../../api/errors.js'
import { messageOf } from '../../base/assert.js'
import { readTextFile } from '../../base/text-file.js'
import type { AccessOptions } from './access.js'

const MAX_FILE_BYTES = 1024 * 1024

/** Reads a token or certificates. `source` is the variable, flag or key that named the file. */
export async function readAccessFile(source: string, path: string | undefined): Promise<string | undefined> {
  if (!path) return undefined
  return readTextFile(path, MAX_FILE_BYTES).catch((error: unknown) => {
    // A secret that was given in place of its file would otherwise be logged.
    const problem = path.startsWith(SECRET_PREFIX) ? 'expected the name of a file, and not a token' : messageOf(error)
    throw new PetrelError('INVALID', `${source}: ${problem}`)
  })
}

/** Fills in the credentials that the options leave out from the environment. */
export async function withEnvironment({ token, tls }: AccessOptions): Promise<AccessOptions> {
  const { PETREL_TOKEN, PETREL_TOKEN_FILE, PETREL_CA, PETREL_TLS } = process.env
  return {
    token: token ?? (PETREL_TOKEN || (await readAccessFile('PETREL_TOKEN_FILE', PETREL_TOKEN_FILE))),
    tls: tls ?? (PETREL_CA ? { ca: await readAccessFile('PETREL_CA', PETREL_CA) } : PETREL_TLS === '1'),
  }
}
