import type { SessionView } from 'petrel'
import { describePeriod } from '../../base/duration.js'
import { counted } from '../format.js'
import { Badge } from '../parts/badge.js'

/** Shows how much of a rate is spent, and whether it is paused. It shows nothing for any other session. */
export function RateUse({ view: { name, protocol, definition, marking } }: { view: SessionView }) {
  const { limit, per } = definition.params ?? {}
  const { available, open } = marking
  const isRate = name.startsWith('rate/') && protocol === 'rate'
  if (!isRate || typeof limit !== 'number' || typeof per !== 'number' || available === undefined) return null
  // A charge or a lowered limit can leave fewer than no tokens, so more than the limit may be spent.
  const spent = limit - available
  return (
    <section class="card" aria-label="Rate">
      <div class="bar">
        <h2>Rate</h2>
        {open === 0 && <Badge tone="waiting">paused</Badge>}
        {available < 0 && <Badge tone="bad">{`${counted(-available)} over its limit`}</Badge>}
      </div>
      <p>
        <meter aria-label="Spent" max={limit} value={spent} /> {counted(spent)} spent of {counted(limit)} per{' '}
        {describePeriod(per)}
      </p>
    </section>
  )
}
