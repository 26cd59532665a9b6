import { createPrivateKey, X509Certificate } from 'node:crypto'
import { stat } from 'node:fs/promises'
import { createSecureContext } from 'node:tls'
import { messageOf } from '../base/assert.js'
import { pause } from '../base/pause.js'
import { readTextFile } from '../base/text-file.js'
import type { Logger } from '../replica/interfaces.js'
import type { TlsFiles } from './config.js'

const MAX_PEM_BYTES = 1024 * 1024
const POLL_INTERVAL_MS = 1000
const OTHERS_MAY_READ = 0o004

export interface KeyPair {
  cert: string
  key: string
}

/** The certificate that a node serves, which is reloaded when its files change. */
export class Certificate {
  private constructor(
    private readonly files: TlsFiles,
    private readonly logger: Logger,
    public pair: KeyPair,
  ) {}

  static async load(files: TlsFiles, logger: Logger): Promise<Certificate> {
    const certificate = new Certificate(files, logger, checked(files, await read(files)))
    if ((await stat(files.key)).mode & OTHERS_MAY_READ)
      logger.warn({ file: files.key }, 'every user can read the TLS key')
    return certificate
  }

  get expiresAt(): Date {
    return new Date(new X509Certificate(this.pair.cert).validTo)
  }

  /**
   * Calls `use` with each new valid pair. The files are polled and not watched, since they are often replaced by
   * swapping a link to their folder.
   */
  async watch(use: (pair: KeyPair) => void, stop: AbortSignal): Promise<void> {
    let lastProblem = ''
    while (await pause(POLL_INTERVAL_MS, stop)) {
      try {
        const pair = await read(this.files)
        if (pair.cert === this.pair.cert && pair.key === this.pair.key) continue
        use((this.pair = checked(this.files, pair)))
        lastProblem = ''
        this.logger.info({ expiresAt: this.expiresAt }, 'reloaded the certificate')
      } catch (error) {
        const reason = messageOf(error)
        if (reason !== lastProblem) this.logger.warn({ reason }, 'keeping the old certificate')
        lastProblem = reason
      }
    }
  }
}

async function read({ cert, key }: TlsFiles): Promise<KeyPair> {
  return { cert: await readTextFile(cert, MAX_PEM_BYTES), key: await readTextFile(key, MAX_PEM_BYTES) }
}

function checked(files: TlsFiles, pair: KeyPair): KeyPair {
  try {
    // Both files are parsed here, because `createSecureContext` takes an empty file for an option that was left out.
    if (!new X509Certificate(pair.cert).checkPrivateKey(createPrivateKey(pair.key)))
      throw new Error('they do not match')
    createSecureContext(pair)
    return pair
  } catch (cause) {
    throw new Error(`${files.cert} and ${files.key} are not a PEM certificate and its key: ${messageOf(cause)}`, {
      cause,
    })
  }
}
