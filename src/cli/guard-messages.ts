export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const

export interface Invocation {
  command: string
  args: string[]
  env: NodeJS.ProcessEnv
}

/** From `exec` to its guard. A deadline, in `hostTimeMs`, comes first. */
export type GuardOrder =
  { type: 'deadline'; at: number } | ({ type: 'run' } & Invocation) | { type: 'signal'; signal: NodeJS.Signals }

/** There is no `status` if the deadline cut the command short, or passed before it began. */
export type GuardReport =
  | { type: 'started'; session: number }
  | { type: 'ended'; status?: number; allKilled: boolean }
  | { type: 'failed'; code?: string; message: string }

/** A monotonic clock that all processes of a host share. */
export function hostTimeMs(): number {
  return Number(process.hrtime.bigint()) / 1e6
}
