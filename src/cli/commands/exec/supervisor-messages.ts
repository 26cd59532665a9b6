// The messages between `exec` and its guard process.
export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const

export interface Invocation {
  command: string
  args: string[]
  env: NodeJS.ProcessEnv
}

/** A message from `exec` to the guard. A deadline is a time on `hostClock`, and the first one is sent before `run`. */
export type SupervisorCommand =
  { type: 'deadline'; at: number } | ({ type: 'run' } & Invocation) | { type: 'signal'; signal: NodeJS.Signals }

/** A message from the guard to `exec`. After `ready` there is one more report, unless the command is killed. */
export type SupervisorReport =
  { type: 'ready' } | { type: 'exited'; status: number } | { type: 'failed'; code?: string; message: string }
