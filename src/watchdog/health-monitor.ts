import { setMaxListeners } from 'node:events'
import { pause } from '../base/pause.js'
import type { NodeConfig } from '../node/config.js'
import { HangTimer, type Phase } from './hang-timer.js'
import { type ProbeResult, probe, quorumStatusOf } from './probe.js'
import { type ProcessSample, sampleProcess, usageBetween } from './scheduling.js'

const TICK_MS = { starting: 200, serving: 1000 }
/** While a probe is unanswered, another is sent this often, in case the first was lost in a full backlog. */
const PROBE_AGAIN_MS = 3000
/** A warning is logged when a node has not answered, and has been starved of processor time for this long. */
const REPORT_STARVED_MS = 5000

export interface MonitorEvents {
  /** Called the first time in this run that the node is a voter, has a majority and has caught up. */
  ready(): void
  /** Called when the node fails its probes but is left running, with the reason. */
  spared(reason: string): void
}

/** Probes one run of a node, and decides whether it hangs. */
export class HealthMonitor {
  /** Whether the node has ever accepted a connection. */
  hasListened = false
  private ready = false
  private askingReadiness = false
  private latest: ProbeResult = 'not-listening'
  private healthySinceTick = false
  private openProbes = 0
  private probedAt = -Infinity
  private sample: ProcessSample | undefined
  private starvedMs = 0
  private readonly timer = new HangTimer()
  private readonly reported = new Set<string>()

  constructor(
    private readonly config: NodeConfig,
    private readonly pid: number,
    /** `launched` is false for a node that was already running, and so has probably replayed its log long ago. */
    private readonly launched: boolean,
    private readonly events: MonitorEvents,
  ) {}

  /** Resolves when the node or its disk hangs, and says which. Resolves to undefined once `ended` aborts. */
  async untilHung(ended: AbortSignal): Promise<'node' | 'disk' | undefined> {
    setMaxListeners(0, ended)
    for (;;) {
      const tickMs = TICK_MS[this.hasListened ? 'serving' : 'starting']
      if (!(await pause(tickMs, ended))) return undefined
      this.account(tickMs)
      this.sendProbes(ended)
      if (!this.timer.isOverdue) continue
      const quorumStatus = await quorumStatusOf(this.config, ended)
      // The timer is read again, since the node may have answered while the others were asked.
      if (this.timer.isHung(quorumStatus) && !ended.aborted) return this.latest === 'no' ? 'disk' : 'node'
      if (this.timer.isOverdue) this.report('the other members have no majority without it')
    }
  }

  private get phase(): Phase {
    if (!this.hasListened) return 'loading'
    return this.launched && !this.ready ? 'replaying' : 'serving'
  }

  /**
   * Charges one tick to the hang timer. A tick counts for its nominal length, so that a pause of the watchdog or of the
   * whole host does not make the node look hung.
   */
  private account(tickMs: number): void {
    const before = this.sample
    this.sample = this.healthySinceTick ? undefined : sampleProcess(this.pid)
    this.healthySinceTick = false
    if (!before || !this.sample) return
    const usage = usageBetween(before, this.sample)
    this.timer.charge(tickMs, usage, this.phase)
    if (this.hasListened) this.starvedMs += tickMs * (1 - usage.running - usage.blocked)
    if (this.starvedMs >= REPORT_STARVED_MS) this.report('it is short of processor time')
  }

  private sendProbes(ended: AbortSignal): void {
    if (this.openProbes > 0 && performance.now() - this.probedAt < PROBE_AGAIN_MS) return
    // The earlier probe is still open and was not refused, so the node is listening.
    if (this.openProbes > 0) this.onAnswer('silent', ended)
    this.probedAt = performance.now()
    this.openProbes++
    void probe(this.config, '/healthz', ended).then((answer) => {
      this.openProbes--
      if (!ended.aborted) this.onAnswer(answer, ended)
    })
  }

  private onAnswer(answer: ProbeResult, ended: AbortSignal): void {
    this.latest = answer
    const beganToListen = !this.hasListened && answer !== 'not-listening'
    const healthy = answer === 'yes' || answer === 'full'
    this.hasListened ||= beganToListen
    if (healthy || beganToListen) this.timer.reset()
    if (!healthy) return
    this.healthySinceTick = true
    this.starvedMs = 0
    this.reported.clear()
    if (!this.ready && !this.askingReadiness) void this.askReadiness(ended)
  }

  private async askReadiness(ended: AbortSignal): Promise<void> {
    this.askingReadiness = true
    this.ready = (await probe(this.config, '/readyz', ended)) === 'yes'
    this.askingReadiness = false
    if (this.ready) this.events.ready()
  }

  private report(reason: string): void {
    if (!this.reported.has(reason)) this.events.spared(reason)
    this.reported.add(reason)
  }
}
