import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { type ClientPlan, READY } from './client-plan.js'
import { TargetProcess, type RunContext } from './target-process.js'

const MAIN = fileURLToPath(new URL('client-main.js', import.meta.url))
const GRANT_WAIT_MS = 500

/** A client process that faults can kill or pause. Its output goes into the history. */
export class ClientProcess extends TargetProcess {
  constructor(
    name: string,
    private readonly plan: Omit<ClientPlan, 'process' | 'origin'>,
    context: RunContext,
    /** A pinned client can reach only one node, through a proxy. */
    readonly pinned = false,
  ) {
    super(name, context)
  }

  /** Resolves when the client gets its next grant, which is the worst moment for a fault, or after a short timeout. */
  async nextGrant(): Promise<void> {
    const signal = AbortSignal.timeout(GRANT_WAIT_MS)
    await once(this.context.recorder, this.name, { signal }).catch(() => undefined)
  }

  protected arguments(): string[] {
    const { plan, starts, name } = this
    const { origin } = this.context.recorder
    const life: ClientPlan = { ...plan, origin, process: `${name}.${starts}`, seed: plan.seed + starts }
    return [MAIN, JSON.stringify(life)]
  }

  protected onLine(line: string): void {
    if (line === READY) this.ready = true
    else this.context.recorder.fromClient(this.name, line)
  }
}
