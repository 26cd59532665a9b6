const duties = new Set<() => Promise<void>>()
let terminating = false

function onSigterm(): void {
  // A program that listens too decides for itself when to exit.
  const alone = process.listenerCount('SIGTERM') === 1
  terminating = true
  process.off('SIGTERM', onSigterm)
  void Promise.all([...duties].map((duty) => duty())).then(() => {
    terminating = false
    if (alone) process.kill(process.pid, 'SIGTERM')
  })
}

/** Has SIGTERM wait for a duty, until the returned function is called. A second SIGTERM does not wait. */
export function onTerminate(duty: () => Promise<void>): () => void {
  if (duties.size === 0 && !terminating) process.prependListener('SIGTERM', onSigterm)
  duties.add(duty)
  return () => {
    if (duties.delete(duty) && duties.size === 0) process.off('SIGTERM', onSigterm)
  }
}
