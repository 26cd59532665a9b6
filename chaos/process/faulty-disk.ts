// Gives a real process a disk that can lose power, fill up and return errors. faulty-disk.c is the part that runs
// inside the process.
import { execFileSync, spawnSync } from 'node:child_process'
import * as fs from 'node:fs'
import { constants } from 'node:os'
import { basename, dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import type { Prng } from '../random.js'

const SOURCE = fileURLToPath(new URL('../../../chaos/process/faulty-disk.c', import.meta.url))
/** A disk writes each sector either completely or not at all. */
const SECTOR_BYTES = 512

export const FAULTY_DISK_NEEDS = 'Linux and a C compiler (cc)'

export const canBuildFaultyDisk = (): boolean =>
  process.platform === 'linux' && spawnSync('cc', ['--version']).status === 0

/** Compiles the library into the folder, and returns its path. */
export function buildFaultyDisk(folder: string): string {
  const library = join(folder, 'faulty-disk.so')
  execFileSync('cc', ['-shared', '-fPIC', '-O2', '-Wall', '-o', library, SOURCE, '-ldl', '-pthread'])
  return library
}

export interface DiskError {
  code: 'EIO' | 'ENOSPC'
  /** The system calls that return the error. */
  calls: 'writes' | 'syncs' | 'writes and syncs'
  /** If true, only the first of those system calls fails. */
  once: boolean
}

/** Says what a power cut does to the unsynced writes of one file. */
export type Fate = 'lost' | 'torn' | 'kept'

/**
 * Injects disk faults for the files in one folder. Sibling folders whose names begin with that folder's name, such as a
 * draft of it, are on the same faulty disk.
 */
export class FaultyDisk {
  /** The environment variables that put a process and its children on this disk. */
  readonly env: NodeJS.ProcessEnv
  private readonly state: string

  /**
   * `scratch` holds the disk's own bookkeeping. Hard links are used, so it must be on the same file system as `folder`.
   */
  constructor(
    library: string,
    private readonly folder: string,
    scratch: string,
  ) {
    this.state = fs.mkdtempSync(join(scratch, 'disk-'))
    fs.writeFileSync(join(this.state, 'control'), '')
    this.heal()
    this.env = {
      LD_PRELOAD: library,
      FAULTY_DISK_PREFIX: join(fs.realpathSync(dirname(folder)), basename(folder)),
      FAULTY_DISK_STATE: this.state,
      // With io_uring, libuv would write and sync without calling the C library.
      UV_USE_IO_URING: '0',
    }
  }

  /**
   * Treats the folder's current contents as synced. Call this after a process without `env` has written files there.
   */
  markSynced(): void {
    for (const path of this.files()) {
      const { link, copy } = this.recordOf(path)
      if (!fs.existsSync(link)) fs.linkSync(path, link)
      fs.copyFileSync(path, copy)
    }
  }

  fail({ code, calls, once }: DiskError): void {
    const errno = constants.errno[code]
    this.control({ writeErrno: calls === 'syncs' ? 0 : errno, syncErrno: calls === 'writes' ? 0 : errno, once })
  }

  /** Blocks every sync from now on, so that a power cut which follows finds a write in flight. */
  stallSyncs(): void {
    this.control({ stallSyncs: true })
  }

  heal(): void {
    this.control({})
  }

  /**
   * Rewrites the files as a power cut could have left them, and clears all injected faults. The process must already be
   * dead. Creating, renaming and deleting a file are never undone. Returns the fate of each file that had unsynced
   * writes.
   */
  cutPower(prng: Prng, fateOf: () => Fate): Fate[] {
    const fates: Fate[] = []
    for (const path of this.files()) {
      const { link, copy } = this.recordOf(path)
      const written = fs.readFileSync(path)
      const synced = fs.existsSync(link) && fs.existsSync(copy) ? fs.readFileSync(copy) : Buffer.alloc(0)
      if (written.equals(synced)) continue
      const fate = fateOf()
      fates.push(fate)
      if (fate !== 'kept') fs.writeFileSync(path, fate === 'lost' ? synced : tear(synced, written, prng))
    }
    this.markSynced()
    this.heal()
    return fates
  }

  /** Frees the space taken by the synced copies of files that have been deleted. */
  forgetDeletedFiles(): void {
    for (const name of fs.readdirSync(this.state).filter((name) => name.endsWith('.link'))) {
      const link = join(this.state, name)
      if (fs.statSync(link).nlink > 1) continue
      fs.rmSync(link.replace(/link$/, 'synced'), { force: true })
      fs.rmSync(link)
    }
  }

  private files(): string[] {
    const names = fs.readdirSync(this.folder, { recursive: true, encoding: 'utf8' }).sort()
    return names.map((name) => join(this.folder, name)).filter((path) => fs.statSync(path).isFile())
  }

  private recordOf(path: string): { link: string; copy: string } {
    const { ino } = fs.statSync(path, { bigint: true })
    return { link: join(this.state, `${ino}.link`), copy: join(this.state, `${ino}.synced`) }
  }

  /**
   * Writes the control file, in the field order of `struct control`. The write is in place, because the process has the
   * file mapped.
   */
  private control({ writeErrno = 0, syncErrno = 0, once = false, stallSyncs = false }): void {
    const bytes = Uint8Array.of(writeErrno, syncErrno, Number(once), Number(stallSyncs))
    fs.writeFileSync(join(this.state, 'control'), bytes, { flag: 'r+' })
  }
}

/**
 * Simulates a torn write: each overwritten sector is either old or new, and appended data is cut off at a random byte.
 */
function tear(synced: Buffer, written: Buffer, prng: Prng): Buffer {
  const length = prng.whole(Math.min(synced.length, written.length), written.length)
  const torn = Buffer.from(written.subarray(0, length))
  for (let at = 0; at < Math.min(synced.length, length); at += SECTOR_BYTES) {
    if (prng.chance(0.5)) synced.copy(torn, at, at, at + SECTOR_BYTES)
  }
  return torn
}
