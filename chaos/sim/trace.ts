import { createHash } from 'node:crypto'

/**
 * Hashes the events of a run, and optionally prints them. Two runs get different hashes if they differ in any entry,
 * outcome or fault, or in its time.
 */
export class Trace {
  private readonly hash = createHash('sha256')
  private pending = ''

  constructor(
    private readonly now: () => number,
    private readonly print?: (line: string) => void,
  ) {}

  add(event: string): void {
    this.pending += `${Math.round(1000 * this.now())} ${event}\n`
    if (this.pending.length > 65_536) this.flush()
    this.print?.(`${this.now().toFixed(3).padStart(10)} ${event}`)
  }

  digest(): string {
    this.flush()
    return this.hash.digest('hex')
  }

  private flush(): void {
    this.hash.update(this.pending)
    this.pending = ''
  }
}
