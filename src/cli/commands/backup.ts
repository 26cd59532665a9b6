// `petrel backup` downloads the state of a cluster into a file, and verifies the file.
import { existsSync } from 'node:fs'
import { open } from 'node:fs/promises'
import type { IncomingMessage } from 'node:http'
import { dirname } from 'node:path'
import { json } from 'node:stream/consumers'
import type { Command } from 'commander'
import { type Failure, PetrelError } from '../../api/errors.js'
import { messageOf } from '../../base/assert.js'
import { PRIVATE_FILE, replaceFile } from '../../base/files.js'
import { describeReadError } from '../../base/text-file.js'
import { checkEndpoints } from '../../client/connection/endpoints.js'
import type { Access } from '../../client/connection/access.js'
import { httpGet } from '../../client/connection/http-get.js'
import { describeDialError } from '../../client/connection/websocket.js'
import { readBackup } from '../../setup/restore-source.js'
import { BACKUP_MAGIC } from '../../storage/backup.js'
import { accessFrom } from '../cluster-access.js'
import { type ClientFlags, withClientOptions } from '../options.js'
import { counted, report } from '../output.js'

const IDLE_TIMEOUT_MS = 10_000
const BROKEN = 'the connection broke before the backup was complete; the node has stopped, or its log says why'

export function defineBackup(command: Command): void {
  withClientOptions(command).option('--verify', 'verify an existing backup instead of taking one').action(backup)
}

async function backup(file: string, flags: ClientFlags & { verify?: boolean }): Promise<void> {
  const { header, records, machine } = flags.verify ? await readBackup(file) : await download(file, flags)
  const summary = { file, ...header, records: records.length, ...machine.counts }
  report(summary, flags.json, ({ sessions, index, takenAt }) => [
    `${file} is verified: ${counted(sessions, 'session')} at entry ${index}, taken at ${takenAt}`,
  ])
}

/** Tries each endpoint in turn. Any node will do, since a node first makes sure that it has every confirmed write. */
async function download(file: string, flags: ClientFlags): ReturnType<typeof readBackup> {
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
      const problem = response
        ? describeTransferError(error, response)
        : await describeRequestError(error, endpoint, access)
      response?.destroy()
      const { code = '', syscall = '' } = error as NodeJS.ErrnoException
      if (code === 'FORBIDDEN') throw error
      if (/^(open|write|fsync|rename)$/.test(syscall) && !/^(EPIPE|ECONNRESET|EPROTO)$/.test(code)) {
        throw new Error(`cannot write ${file}: ${messageOf(error)}`)
      }
      problems.push(`${endpoint} (${problem})`)
    }
  }
  throw new PetrelError('UNAVAILABLE', `no node gave a backup: ${problems.join(', ')}`)
}

const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | null)?.code

/** Describes a failure after the node began to answer, which shows that the address and the TLS settings are right. */
function describeTransferError(error: unknown, { socket }: IncomingMessage): string {
  if (codeOf(error) !== 'ECONNRESET') return messageOf(error)
  return codeOf(socket?.errored) === 'ETIMEDOUT'
    ? `it sent nothing for ${IDLE_TIMEOUT_MS / 1000} s during the backup`
    : BROKEN
}

/**
 * Describes a failure before any answer. A reset connection may mean that the node's backup failed, or that the node
 * serves TLS and hangs up on every plain request. A second request tells the two apart.
 */
async function describeRequestError(error: unknown, endpoint: string, { tls }: Access): Promise<string> {
  if (codeOf(error) === 'ECONNRESET') {
    const failure = await httpGet(endpoint, '/', { tls }, { timeout: IDLE_TIMEOUT_MS, agent: false }).then(
      (answer) => void answer.destroy(),
      codeOf,
    )
    if (failure !== 'ECONNRESET') return BROKEN
  }
  return describeDialError(error as Error, tls)
}

async function request(endpoint: string, access: Access): Promise<IncomingMessage> {
  const response = await httpGet(endpoint, '/v1/backup', access, { timeout: IDLE_TIMEOUT_MS, agent: false })
  if (response.statusCode === 200) return response
  const body = (await json(response).catch(() => undefined)) as { error?: Failure } | undefined
  throw body?.error
    ? PetrelError.from(body.error)
    : new Error(`it is not a Petrel node: it answered ${response.statusCode} ${response.statusMessage}`)
}

/** Refuses to overwrite anything but an older backup or an empty file, so that a mistyped name destroys nothing. */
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
