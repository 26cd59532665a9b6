import { describeSpan } from '../../base/span.js'
import { timeOf } from '../format.js'

/** Shows how long ago an ISO time was, by the browser's clock. A request from cluster version 1 has no time. */
export function Age({ since }: { since: string | null | undefined }) {
  if (!since) return null
  const at = Date.parse(since)
  return (
    <time dateTime={since} title={`since ${timeOf(at)}`}>
      {describeSpan(Date.now() - at)}
    </time>
  )
}
