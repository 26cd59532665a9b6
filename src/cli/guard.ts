// The process that kills a command when its `exec` cannot: when that has died, or is frozen until its lease runs out.
import { createInterface } from 'node:readline'
import { killSession } from './kill-session.js'

/** One line of input. `deadline` is in milliseconds of `process.hrtime`, which all processes of a host share. */
export interface GuardOrder {
  session: number
  deadline: number
}

let order: GuardOrder | undefined
let timer: NodeJS.Timeout | undefined

function strike(): never {
  if (order) killSession(order.session)
  process.exit()
}

function checkDeadline(): void {
  const leftMs = (order?.deadline ?? 0) - Number(process.hrtime.bigint()) / 1e6
  if (leftMs <= 0) strike()
  clearTimeout(timer)
  timer = setTimeout(checkSoon, leftMs)
}

/** A later deadline may be waiting to be read. */
function checkSoon(): void {
  setImmediate(checkDeadline)
}

createInterface({ input: process.stdin })
  .on('line', (line) => {
    order = JSON.parse(line) as GuardOrder
    checkSoon()
  })
  .on('close', strike)
