// A disk under a real process that can lose power, fill up and fail. faulty-disk.c is the part inside the process.
import { execFileSync, spawnSync } from 'node:child_process'
import * as fs from 'node:fs'
import { constants } from 'node:os'
import { basename, dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import type { Dice } from '../random.js'

const SOURCE = fileURLToPath(new URL('../../../chaos/process/faulty-disk.c', import.meta.url))
/** A disk writes a sector whole or not at all. */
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
  /** Which calls return it. */
  calls: 'writes' | 'syncs' | 'writes and syncs'
  /** Only the first such call fails. */
  once: boolean
}

/** What a power cut does to the unsynced writes of one file. */
export type Fate = 'lost' | 'torn' | 'kept'

/** The files in one folder, and in any beside it whose name begins with its name, such as a draft of it. */
export class FaultyDisk {
  /** The environment that puts a process, and those that it starts, on this disk. */
  readonly env: NodeJS.ProcessEnv
  private readonly state: string

  /** `scratch` is for the disk's own files, and must be on the same file system as `folder`. */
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

  /** Takes all that the folder holds now as synced. For files that were written by a process without `env`. */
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

  /** No sync completes from now on, so a power cut that follows finds a write in flight. */
  stallSyncs(): void {
    this.control({ stallSyncs: true })
  }

  heal(): void {
    this.control({})
  }

  /**
   * Leaves the files as a power cut could, and heals the disk. The process must be dead. Creating, renaming and deleting
   * a file are never undone. Returns the fate of each file that had unsynced writes.
   */
  cutPower(dice: Dice, fateOf: () => Fate): Fate[] {
    const fates: Fate[] = []
    for (const path of this.files()) {
      const { link, copy } = this.recordOf(path)
      const written = fs.readFileSync(path)
      const synced = fs.existsSync(link) && fs.existsSync(copy) ? fs.readFileSync(copy) : Buffer.alloc(0)
      if (written.equals(synced)) continue
      const fate = fateOf()
      fates.push(fate)
      if (fate !== 'kept') fs.writeFileSync(path, fate === 'lost' ? synced : tear(synced, written, dice))
    }
    this.markSynced()
    this.heal()
    return fates
  }

  /** Frees the space that the records of deleted files take. */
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

  /** In the order of `struct control`, and in place, since the process has the file mapped. */
  private control({ writeErrno = 0, syncErrno = 0, once = false, stallSyncs = false }): void {
    const bytes = Uint8Array.of(writeErrno, syncErrno, Number(once), Number(stallSyncs))
    fs.writeFileSync(join(this.state, 'control'), bytes, { flag: 'r+' })
  }
}

/** Each overwritten sector is old or new, and what was appended is cut off at any byte. */
function tear(synced: Buffer, written: Buffer, dice: Dice): Buffer {
  const length = dice.whole(Math.min(synced.length, written.length), written.length)
  const torn = Buffer.from(written.subarray(0, length))
  for (let at = 0; at < Math.min(synced.length, length); at += SECTOR_BYTES) {
    if (dice.chance(0.5)) synced.copy(torn, at, at, at + SECTOR_BYTES)
  }
  return torn
}
