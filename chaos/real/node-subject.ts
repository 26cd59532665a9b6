import { join } from 'node:path'
import { z } from 'zod'
import { FILES } from '../../src/setup/layout.js'
import type { LocalNode } from '../../src/setup/local-cluster.js'
import { MALFORMED } from '../../src/transport/link.js'
import { PETREL } from '../process/child.js'
import { SHIFTED_MS, Subject, type Surroundings } from './subject.js'

const logSchema = z.object({
  time: z.number(),
  msg: z.string(),
  role: z.string().optional(),
  term: z.int().optional(),
  memberId: z.int().optional(),
  alarm: z.string().optional(),
})

/** One `petrel serve`, followed through its log. */
export class NodeSubject extends Subject {
  /** The term in which it believes that it leads. */
  leadsIn: number | undefined
  /** The id under which it last served. */
  memberId: number | undefined
  readonly dataFolder: string

  constructor(
    readonly place: LocalNode,
    surroundings: Surroundings,
  ) {
    super(place.name, surroundings)
    this.dataFolder = join(place.folder, FILES.data)
  }

  protected arguments(): string[] {
    if (this.lives > 1) this.surroundings.recorder.count('node restarts')
    return [...PETREL.slice(1), 'serve', '--config', this.place.configFile]
  }

  protected onLine(line: string): void {
    const { recorder } = this.surroundings
    // The node's own stamps are on a clock that jumps, so each line gets the history's time as well.
    this.log(`${(recorder.now() / 1000).toFixed(3)} ${line}\n`)
    if (!line.startsWith('{')) return
    const { time, msg, role, term, memberId, alarm } = logSchema.parse(JSON.parse(line))
    if (Math.abs(time - Date.now()) > SHIFTED_MS) recorder.count('log lines stamped hours off')
    if (msg === 'serving') [this.ready, this.memberId] = [true, memberId]
    // Otherwise a damaged node that had served a wrong state would be replaced like one that had refused to start.
    if (alarm === 'state-mismatch') recorder.problem('state', `${this.name} raised an alarm: ${line}`)
    // The link opens again at once, so nothing else would show that a node refuses what another really sends.
    if (line.includes(MALFORMED)) recorder.problem('frames', `${this.name} closed a link: ${line}`)
    if (msg === 'installing a snapshot') recorder.count('snapshots installed')
    if (msg === 'new leader' || msg === 'no leader') this.lead(role === 'leader' ? term : undefined)
  }

  protected override onExit(): void {
    super.onExit()
    this.lead(undefined)
  }

  private lead(term: number | undefined): void {
    const { recorder } = this.surroundings
    const known = term ?? this.leadsIn
    this.leadsIn = term
    if (known === undefined) return
    if (term !== undefined) recorder.count('leaders elected')
    recorder.record({ type: 'leader', at: recorder.now(), node: this.name, term: known, leads: term !== undefined })
  }
}
