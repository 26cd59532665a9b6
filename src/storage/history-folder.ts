// The folder `history/` in a node's data folder. src/service/history decides what its files hold.
import { constants } from 'node:fs'
import { mkdir, open, readdir, readFile, rm, statfs } from 'node:fs/promises'
import { join } from 'node:path'
import { PRIVATE_FILE, PRIVATE_FOLDER, syncFolder } from '../base/files.js'

function unlessMissing(error: unknown): undefined {
  if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined
  throw error
}

export class HistoryFolder {
  private readonly path: string

  constructor(private readonly dataFolder: string) {
    this.path = join(dataFolder, 'history')
  }

  async list(): Promise<string[]> {
    return (await readdir(this.path).catch(unlessMissing)) ?? []
  }

  read(name: string): Promise<Buffer | undefined> {
    return readFile(join(this.path, name)).catch(unlessMissing)
  }

  async write(name: string, offset: number, bytes: Buffer): Promise<void> {
    const path = join(this.path, name)
    const file = (await open(path, 'r+').catch(unlessMissing)) ?? (await this.create(path))
    try {
      for (let done = 0; done < bytes.length;)
        done += (await file.write(bytes, done, bytes.length - done, offset + done)).bytesWritten
      await file.truncate(offset + bytes.length)
      await file.datasync()
    } finally {
      await file.close()
    }
  }

  remove(name: string): Promise<void> {
    return rm(join(this.path, name), { force: true, recursive: true })
  }

  async freeBytes(): Promise<number> {
    const disk = await statfs(this.dataFolder).catch(() => undefined)
    // Some network and virtual file systems report no size at all.
    return disk?.blocks ? disk.bavail * disk.bsize : Infinity
  }

  /** The data folder itself is never created here, because a node must notice that it has been wiped. */
  private async create(path: string): ReturnType<typeof open> {
    try {
      await mkdir(this.path, { mode: PRIVATE_FOLDER })
      await syncFolder(this.dataFolder)
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error
    }
    await (await open(path, constants.O_WRONLY | constants.O_CREAT, PRIVATE_FILE)).close()
    await syncFolder(this.path)
    return open(path, 'r+')
  }
}
