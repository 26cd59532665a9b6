import { callText } from './format.js'
import { fenceOf, type Finding, inFenceOrder, type Operation } from './operation.js'

/**
 * The number of findings is limited, because a single counter that went backwards would yield one for each later grant.
 */
const MAX_FINDINGS = 3

/**
 * Checks, across all keys, that no fence is issued twice and that a call which begins after a grant gets a higher
 * fence.
 */
export function checkFences(operations: Operation[]): Finding[] {
  const findings: Finding[] = []
  const blame = (wrong: string, other: Operation, grant: Operation): void => {
    const culprits = [other, grant].sort((a, b) => a.call - b.call)
    const calls = culprits.map((call) => `${callText(call)} on key ${JSON.stringify(call.key)}`)
    const message = `${wrong}: see ${calls.join(', and ')}`
    const at = Math.max(other.return, grant.return)
    findings.push({ kind: 'violation', check: 'fences', message, at, culprits, context: culprits })
  }
  let previous: Operation | undefined
  let lastToBegin: Operation | undefined
  for (const grant of inFenceOrder(operations)) {
    const fence = fenceOf(grant)
    if (previous && fenceOf(previous) === fence) blame(`fence ${fence} was issued twice`, previous, grant)
    else if (lastToBegin && grant.return < lastToBegin.call) {
      blame(`fence ${fenceOf(lastToBegin)} was issued after fence ${fence}`, lastToBegin, grant)
    }
    if (findings.length === MAX_FINDINGS) break
    previous = grant
    if (!lastToBegin || grant.call > lastToBegin.call) lastToBegin = grant
  }
  return findings
}
