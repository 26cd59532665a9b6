import type { RequestView, SessionView } from '../../../src/api/views/sessions.js'
import { check } from '../violation.js'

type Holder = SessionView['holders'][number]

/**
 * Checks that no new grant has wrongly overtaken a waiter. Only waiters that were queued both before and after the
 * grant's entry are considered, because the order of commands within one entry cannot be seen.
 * The check is valid only for a protocol in which labels are unique, an action is enabled whenever an action of lower
 * priority is, and every waiter reserves against the others unless `isCapped` says otherwise.
 */
export class OrderChecks {
  private last: Pick<SessionView, 'holders' | 'waiters'> = { holders: [], waiters: [] }
  /**
   * For each waiter's label, the holders at the time that the waiter was first seen. These include every grant that is
   * older than the waiter.
   */
  private earlierHolders = new Map<string | null, Holder[]>()

  /**
   * Set `patient` if no waiter's patience can run out. The order of arrival is then checked as well as priority.
   * `isCapped` says whether an action's waiters may lack a place of their own, so that other actions may pass them.
   */
  constructor(
    private readonly patient: boolean,
    private readonly isCapped: (action: string) => boolean,
  ) {}

  changed({ name, definition, holders, waiters }: SessionView): void {
    const { last, earlierHolders } = this
    const priorityOf = ({ action }: RequestView): number => definition.actions?.[action]?.priority ?? 0
    const placeOf = ({ label }: RequestView): number => {
      const place = last.waiters.findIndex((waiter) => waiter.label === label)
      return place === -1 ? Infinity : place
    }
    const mayPass = (grant: Holder, waiter: RequestView): boolean => {
      if (priorityOf(grant) !== priorityOf(waiter)) return priorityOf(grant) > priorityOf(waiter)
      if (grant.action !== waiter.action && this.isCapped(waiter.action)) return true
      if (!this.patient || placeOf(grant) < placeOf(waiter)) return true
      return earlierHolders.get(waiter.label)?.some(({ lease }) => lease === grant.lease) ?? false
    }
    for (const grant of holders) {
      if (last.holders.some(({ fence }) => fence === grant.fence)) continue
      for (const waiter of waiters) {
        const how = (): string =>
          `in ${name}, the ${grant.action} of ${grant.label} got fence ${grant.fence} ` +
          `ahead of the ${waiter.action} of ${waiter.label}, which still waits`
        check(!earlierHolders.has(waiter.label) || mayPass(grant, waiter), 'places kept', how)
      }
    }
    this.last = { holders, waiters }
    this.earlierHolders = new Map(waiters.map(({ label }) => [label, earlierHolders.get(label) ?? holders]))
  }
}
