// A node that is cut off from the others still answers for its own status, and that status looks normal. So the
// dashboard also asks each node for a read, which a node answers only when it has a majority and has caught up.
import type { Client } from 'petrel'
import { useEffect, useState } from 'preact/hooks'
import { type Cluster, OVERDUE_MS, retryIntervalMs, useCluster } from './live.js'

/** `since` is the time, by `performance.now()`, at which the check first had this result. */
export interface NodeCheck {
  result: 'pending' | 'confirmed' | 'unconfirmed' | 'no-connection'
  since: number
}

/** Checks one node about once a second, until the returned function is called. */
function startChecking(
  connect: () => ReturnType<Cluster['connectTo']>,
  report: (result: NodeCheck['result']) => void,
): () => void {
  let isStopped = false
  let client: Client | undefined
  let failedConnects = 0
  const note = (result: NodeCheck['result']): void => void (isStopped || report(result))

  async function check(): Promise<void> {
    if (document.hidden) return note('pending')
    client ??= await connect().catch(() => undefined)
    failedConnects = client ? 0 : failedConnects + 1
    if (!client) return note('no-connection')
    const overdue = setTimeout(() => note('unconfirmed'), OVERDUE_MS)
    const read = client.listWorkflows({ limit: 1 }).finally(() => clearTimeout(overdue))
    note(await read.then(() => 'confirmed' as const).catch(() => 'unconfirmed' as const))
  }

  async function loop(): Promise<void> {
    while (!isStopped) {
      await check()
      await new Promise((resolve) => setTimeout(resolve, retryIntervalMs(failedConnects + 1)))
    }
    await client?.close()
  }

  void loop()
  return () => {
    isStopped = true
    void client?.close()
  }
}

/** Returns the latest check of each endpoint. Give only reachable nodes, since browsers delay sockets after failures. */
export function useNodeChecks(endpoints: string[]): Map<string, NodeCheck> {
  const { connectTo } = useCluster()
  const [stops] = useState(() => new Map<string, () => void>())
  const [checks, setChecks] = useState(new Map<string, NodeCheck>())
  const record = (endpoint: string, result: NodeCheck['result']): void =>
    setChecks((before) =>
      before.get(endpoint)?.result === result
        ? before
        : new Map(before).set(endpoint, { result, since: performance.now() }),
    )
  useEffect(() => {
    for (const [endpoint, stop] of stops) {
      if (endpoints.includes(endpoint)) continue
      stop()
      stops.delete(endpoint)
      record(endpoint, 'pending')
    }
    for (const endpoint of endpoints.filter((one) => !stops.has(one))) {
      const stop = startChecking(
        () => connectTo(endpoint),
        (result) => record(endpoint, result),
      )
      stops.set(endpoint, stop)
    }
  }, [endpoints.join()])
  useEffect(() => () => stops.forEach((stop) => stop()), [])
  return checks
}
