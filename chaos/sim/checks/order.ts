import type { RequestView, SessionView } from '../../../src/wire/views.js'
import { check } from '../violation.js'

type Holder = SessionView['holders'][number]

/**
 * Judges each new grant against those who waited both before and after its entry, since nothing shows the order of
 * the commands within one. It suits a protocol in which labels are unique, an action is enabled whenever one of lower
 * priority is, and every waiter reserves against the rest.
 */
export class OrderChecks {
  private last: Pick<SessionView, 'holders' | 'waiters'> = { holders: [], waiters: [] }
  /** By a waiter's label: the holders when it was first seen, among which is every grant older than it. */
  private elders = new Map<string | null, Holder[]>()

  /** `patient`: no waiter's patience runs out, so arrival can be judged as well as priority. */
  constructor(private readonly patient: boolean) {}

  changed({ name, definition, holders, waiters }: SessionView): void {
    const { last, elders } = this
    const priorityOf = ({ action }: RequestView): number => definition.actions?.[action]?.priority ?? 0
    const placeOf = ({ label }: RequestView): number => {
      const place = last.waiters.findIndex((waiter) => waiter.label === label)
      return place === -1 ? Infinity : place
    }
    const mayPass = (grant: Holder, waiter: RequestView): boolean => {
      if (priorityOf(grant) !== priorityOf(waiter)) return priorityOf(grant) > priorityOf(waiter)
      if (!this.patient || placeOf(grant) < placeOf(waiter)) return true
      return elders.get(waiter.label)?.some(({ lease }) => lease === grant.lease) ?? false
    }
    for (const grant of holders) {
      if (last.holders.some(({ fence }) => fence === grant.fence)) continue
      for (const waiter of waiters) {
        const how = (): string =>
          `in ${name}, the ${grant.action} of ${grant.label} got fence ${grant.fence} ` +
          `ahead of the ${waiter.action} of ${waiter.label}, which still waits`
        check(!elders.has(waiter.label) || mayPass(grant, waiter), 'places kept', how)
      }
    }
    this.last = { holders, waiters }
    this.elders = new Map(waiters.map(({ label }) => [label, elders.get(label) ?? holders]))
  }
}
