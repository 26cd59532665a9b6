import { join } from 'node:path'
import { Child } from '#chaos/process/child.js'

/** A start takes a fraction of a second, so each turn of the other figures stands for several. */
const STARTS_PER_TURN = 6

/** Runs the benchmark of start-up times, prints its table, and resolves with its line for the table of results. */
export async function measureStartUp(turns) {
  const { status, stdout, stderr } = await new Child([process.execPath, 'bench/start-up.js'], {
    cwd: join(import.meta.dirname, '../..'),
    env: { ...process.env, ROUNDS: `${STARTS_PER_TURN * turns}` },
  }).result()
  console.log(stdout + stderr)
  if (status !== 0) {
    process.exitCode = 1
    return []
  }
  const rows = stdout.split('\n').map((line) =>
    line
      .split('|')
      .slice(1)
      .map((cell) => cell.trim()),
  )
  const [, bareMs] = rows.find(([program]) => program === 'bare Node')
  const [, execMs, ratio] = rows.find(([program]) => program === 'petrel exec')
  return [['`petrel exec --lock a -- true`, ms', execMs, `a bare start of Node: ${bareMs}`, '', ratio]]
}
