import { existsSync } from 'node:fs'
import { open } from 'node:fs/promises'
import type { IncomingMessage } from 'node:http'
import { dirname } from 'node:path'
import { json } from 'node:stream/consumers'
import { PRIVATE_FILE, replaceFile } from '../base/files.js'
import { describeReadError } from '../base/text-file.js'
import type { Access } from '../client/access.js'
import { checkEndpoints } from '../client/arguments.js'
import { httpGet } from '../client/http-get.js'
import { describeDialError } from '../client/websocket.js'
import { readBackup } from '../setup/inheritance.js'
import { BACKUP_MAGIC } from '../storage/backup.js'
import { type Failure, PetrelError } from '../wire/errors.js'
import { accessFrom } from './cluster-access.js'
import type { ClientFlags } from './options.js'
import { counted, report } from './output.js'

const SILENCE_MS = 10_000

export async function backup(file: string, flags: ClientFlags & { verify?: boolean }): Promise<void> {
  const { header, records, machine } = flags.verify ? await readBackup(file) : await take(file, flags)
  const summary = { file, ...header, records: records.length, ...machine.counts }
  report(summary, flags.json, ({ sessions, index, takenAt }) => [
    `${file} is verified: ${counted(sessions, 'session')} at entry ${index}, taken at ${takenAt}`,
  ])
}

/** Any node will do, since each first makes sure that it has every confirmed write. */
async function take(file: string, flags: ClientFlags): ReturnType<typeof readBackup> {
  await checkReplaceable(file)
  const access = await accessFrom(flags)
  const problems: string[] = []
  for (const endpoint of checkEndpoints(flags.endpoints)) {
    let response: IncomingMessage | undefined
    try {
      response = await request(endpoint, access)
      let taken: Awaited<ReturnType<typeof readBackup>> | undefined
      const check = async (draft: string): Promise<unknown> => (taken = await readBackup(draft, 'what it sent'))
      await replaceFile(file, response, { mode: PRIVATE_FILE, check })
      if (taken) return taken
    } catch (error) {
      response?.destroy()
      const { code = '', syscall = '' } = error as NodeJS.ErrnoException
      if (code === 'FORBIDDEN') throw error
      if (/^(open|write|fsync|rename)$/.test(syscall) && !/^(EPIPE|ECONNRESET|EPROTO)$/.test(code)) {
        throw new Error(`cannot write ${file}: ${(error as Error).message}`)
      }
      problems.push(`${endpoint} (${describeDialError(error as Error, access.tls)})`)
    }
  }
  throw new PetrelError('UNAVAILABLE', `no node gave a backup: ${problems.join(', ')}`)
}

async function request(endpoint: string, access: Access): Promise<IncomingMessage> {
  const response = await httpGet(endpoint, '/v1/backup', access, { timeout: SILENCE_MS, agent: false })
  if (response.statusCode === 200) return response
  const body = (await json(response).catch(() => undefined)) as { error?: Failure } | undefined
  throw body?.error ? PetrelError.from(body.error) : new Error('it is not a Petrel node')
}

/** An older backup may be overwritten, once the new one is verified. A mistyped name must not cost any other file. */
async function checkReplaceable(file: string): Promise<void> {
  if (!existsSync(dirname(file))) throw new Error(`cannot write ${file}: there is no such folder`)
  if (!existsSync(file)) return
  const handle = await open(file)
  const { buffer, bytesRead } = await handle
    .read(Buffer.alloc(BACKUP_MAGIC.length))
    .catch((error: unknown) => Promise.reject(describeReadError(file, error)))
    .finally(() => handle.close())
  if (bytesRead > 0 && buffer.toString() !== BACKUP_MAGIC) throw new Error(`${file} exists, and is not a Petrel backup`)
}
