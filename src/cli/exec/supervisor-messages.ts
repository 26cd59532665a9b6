export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const

export interface Invocation {
  command: string
  args: string[]
  env: NodeJS.ProcessEnv
}

/** From `exec` to its guard. A deadline, on `hostClock`, comes first. */
export type SupervisorCommand =
  { type: 'deadline'; at: number } | ({ type: 'run' } & Invocation) | { type: 'signal'; signal: NodeJS.Signals }

/** After `ready` there is one more report, unless the command is cut short. */
export type SupervisorReport =
  { type: 'ready' } | { type: 'exited'; status: number } | { type: 'failed'; code?: string; message: string }
