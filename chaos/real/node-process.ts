import { join } from 'node:path'
import { z } from 'zod'
import { signalProcess } from '../../src/base/processes.js'
import { ALLOCATOR_SETTINGS } from '../../src/node/allocator.js'
import { FILES } from '../../src/setup/layout.js'
import type { LocalNode } from '../../src/setup/local-cluster.js'
import { MALFORMED } from '../../src/transport/link.js'
import { PETREL } from '../process/child.js'
import { FaultyDisk } from '../process/faulty-disk.js'
import { SHIFTABLE_NODE, SHIFTED_MS, TargetProcess, type RunContext } from './target-process.js'

const logSchema = z.object({
  time: z.number(),
  msg: z.string(),
  pid: z.int().optional(),
  role: z.string().optional(),
  term: z.int().optional(),
  memberId: z.int().optional(),
  alarm: z.string().optional(),
})

/**
 * A `petrel serve` process, alone or under a `petrel watchdog`. The tool learns the node's state by reading its log.
 */
export class NodeProcess extends TargetProcess {
  /** The term in which the node believes that it is the leader, if any. */
  leadsIn: number | undefined
  /** The member id under which the node last served. */
  memberId: number | undefined
  /** The process id of the `petrel serve` that last served. */
  pid: number | undefined
  /** The node's faulty disk, which exists only if the run has faults that need one. */
  disk: FaultyDisk | undefined
  readonly dataFolder: string
  /** Whether the current process is a watchdog, which runs the node as its child and shares its output. */
  private watched = false

  constructor(
    readonly place: LocalNode,
    context: RunContext,
  ) {
    super(place.name, context)
    this.dataFolder = join(place.folder, FILES.data)
  }

  /** Puts a data folder that the tool has just created on the faulty disk, and treats its files as synced. */
  adoptDataFolder(): void {
    const { diskLibrary, reaper } = this.context
    if (diskLibrary === undefined) return
    this.disk ??= new FaultyDisk(diskLibrary, this.dataFolder, reaper.folder)
    this.disk.markSynced()
  }

  /** Restarts the node under a watchdog, unless it already has one. The watchdog lasts until the next `kill`. */
  async addWatchdog(): Promise<void> {
    if (this.watched) return
    await this.kill()
    this.watched = true
    await this.start()
  }

  /** Restarts the node without its watchdog, if it has one. Faults that need the node to stay down call this first. */
  async dropWatchdog(): Promise<void> {
    if (!this.watched) return
    await this.kill()
    await this.start()
  }

  /** Sends the signal to the node itself, never to its watchdog. */
  override signal(signal: NodeJS.Signals): void {
    if (this.watched && this.pid !== undefined) signalProcess(this.pid, signal)
    else super.signal(signal)
  }

  protected override environment(): NodeJS.ProcessEnv {
    // The IPC channel that shifts the clock keeps a node from restarting with these settings, as it otherwise would.
    return { ...('execve' in process && ALLOCATOR_SETTINGS), ...this.disk?.env }
  }

  protected command(): string[] {
    if (this.starts > 1) this.context.recorder.count('node restarts')
    const command = this.watched ? ['watchdog', '--no-revive'] : ['serve']
    return [...SHIFTABLE_NODE, ...PETREL.slice(1), ...command, '--config', this.place.configFile]
  }

  protected onLine(line: string): void {
    const { recorder } = this.context
    // The node's own timestamps come from a clock that faults shift, so each line also gets the history's time.
    this.log(`${(recorder.now() / 1000).toFixed(3)} ${line}\n`)
    if (!line.startsWith('{')) return
    const { time, msg, pid, role, term, memberId, alarm } = logSchema.parse(JSON.parse(line))
    if (Math.abs(time - Date.now()) > SHIFTED_MS) recorder.count('log lines stamped hours off')
    if (msg === 'serving') this.onServing(pid, memberId)
    // A state mismatch is a violation in itself. Without this check, a damaged node that had served a wrong state would
    // simply be replaced, like a node that had refused to start.
    if (alarm === 'state-mismatch') recorder.problem('state', `${this.name} raised an alarm: ${line}`)
    // A link that is closed for a malformed frame reopens at once, so only the log shows that a node has rejected a
    // frame which another node really sent.
    if (line.includes(MALFORMED)) recorder.problem('frames', `${this.name} closed a link: ${line}`)
    if (msg === 'installing a snapshot') recorder.count('snapshots installed')
    if (msg === 'new leader' || msg === 'no leader') this.lead(role === 'leader' ? term : undefined)
  }

  protected override onExit(): void {
    super.onExit()
    this.watched = false
    this.lead(undefined)
  }

  private onServing(pid: number | undefined, memberId: number | undefined): void {
    // If the node starts serving twice and the tool has seen no exit in between, its watchdog has restarted it.
    if (this.ready) {
      this.lead(undefined)
      const problem = `${this.name} was restarted by its watchdog, though no fault had ended it or hung it`
      if (!this.mayExit) this.context.recorder.problem('exits', problem)
    }
    this.ready = true
    this.pid = pid
    this.memberId = memberId
  }

  private lead(term: number | undefined): void {
    const { recorder } = this.context
    const known = term ?? this.leadsIn
    this.leadsIn = term
    if (known === undefined) return
    if (term !== undefined) recorder.count('leaders elected')
    recorder.record({ type: 'leader', at: recorder.now(), node: this.name, term: known, leads: term !== undefined })
  }
}
