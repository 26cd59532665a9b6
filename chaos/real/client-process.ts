import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { type ClientPlan, READY, RETRY_FOR_MS, TTL_MS } from './client-plan.js'
import { languageOf, PYTHON_LIBRARY, PYTHON_MAIN } from './python.js'
import { type RunContext, SHIFTABLE_NODE, TargetProcess } from './target-process.js'
import { KEY_EPOCH_MS } from './workloads/workload.js'

const MAIN = fileURLToPath(new URL('client-main.js', import.meta.url))
const GRANT_WAIT_MS = 500

/** A client process that faults can kill or pause. Its output goes into the history. */
export class ClientProcess extends TargetProcess {
  constructor(
    name: string,
    private readonly plan: Omit<ClientPlan, 'process' | 'origin'>,
    context: RunContext,
    /** Whether the client's connections run through proxies, so that a fault can cut them. */
    readonly proxied = false,
  ) {
    super(name, context)
  }

  /** Resolves when the client gets its next grant, which is the worst moment for a fault, or after a short timeout. */
  async nextGrant(): Promise<void> {
    const signal = AbortSignal.timeout(GRANT_WAIT_MS)
    await once(this.context.recorder, this.name, { signal }).catch(() => undefined)
  }

  protected command(): string[] {
    return [...SHIFTABLE_NODE, MAIN, JSON.stringify(this.nextPlan())]
  }

  protected nextPlan(): ClientPlan {
    const { plan, starts, name } = this
    const { origin } = this.context.recorder
    return { ...plan, origin, process: `${name}.${starts}`, seed: plan.seed + starts }
  }

  protected onLine(line: string): void {
    if (line === READY) this.ready = true
    else this.context.recorder.fromClient(this.name, line)
  }
}

/** A client process that uses the Python library. */
export class PythonClientProcess extends ClientProcess {
  protected override command(): string[] {
    const settings = { ttlMs: TTL_MS, retryForMs: RETRY_FOR_MS, epochMs: KEY_EPOCH_MS }
    const isAsyncio = languageOf(this.name) === 'asyncio Python'
    return ['python3', PYTHON_MAIN, JSON.stringify({ ...this.nextPlan(), ...settings, isAsyncio })]
  }

  protected override environment(): NodeJS.ProcessEnv {
    return { PYTHONPATH: PYTHON_LIBRARY }
  }
}
