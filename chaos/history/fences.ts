import { fenceOf, type Finding, inFenceOrder, type Operation } from './operation.js'
import { callText } from './wording.js'

/** One counter that fell back would otherwise yield a finding for each grant after it. */
const MOST_FINDINGS = 3

/** Across all keys, no fence is issued twice, and a call that begins after a grant gets a higher one. */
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
    if (findings.length === MOST_FINDINGS) break
    previous = grant
    if (!lastToBegin || grant.call > lastToBegin.call) lastToBegin = grant
  }
  return findings
}
