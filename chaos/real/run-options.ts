/** The options that define one run. */
export interface RunOptions {
  seed: number
  /** How long faults are injected, in milliseconds. */
  duration: number
  nodes: number
  /** The number of JavaScript clients. */
  clients: number
  pythonClients: number
  faults: string[]
  workloads: string[]
}
