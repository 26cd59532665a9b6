import { SortedMultiMap } from '../../base/sorted-map.js'
import { requestKeyOf } from '../core/recalls.js'
import type { Sizing } from '../memory/sizing.js'
import type { Store, Table } from '../store.js'
import type { Request } from './rows.js'

/** Whether the request still belongs to its lease. Parked and orphaned grants belong to no lease. */
export const hasLease = ({ state, hold }: Request): boolean => state !== 'parked' && !hold?.orphaned

const ownerKeyOf = ({ owner, ownerToken, parts }: Request): string =>
  JSON.stringify([owner, ownerToken, parts.map(({ session, action }) => JSON.stringify([session, action])).sort()])

/** Keeps the digest of a request's `supersede` key in its row for as long as the request is waiting or may wait again. */
function keepSupersedeDigest(request: Request): void {
  if (request.wait?.supersede !== undefined) request.supersede = request.wait.supersede
  else if (request.supersede !== undefined && !request.spending) delete request.supersede
}

/** Stores the rows of all requests, whether waiting or granted, and finds them by lease or by owner. */
export class RequestTable {
  private readonly table: Table<Request>
  private readonly byLease = new SortedMultiMap<number, Request>()
  /**
   * The requests that a later request of the same owner can take over. Parked and revoked grants are not among them.
   */
  private readonly byOwner = new Map<string, Request>()

  constructor(store: Store, restored: (request: Request) => void, sizing: Sizing<Request>) {
    this.table = store.table<Request>(
      'request',
      requestKeyOf,
      (request) => {
        this.track(request)
        restored(request)
      },
      sizing,
    )
  }

  get(lease: number, seq: number): Request | undefined {
    return this.byLease.get(lease)?.get(seq)
  }

  countOf(lease: number): number {
    return this.byLease.get(lease)?.size ?? 0
  }

  /** Returns the lease's requests in the order in which they were made. */
  of(lease: number): Request[] {
    return [...(this.byLease.get(lease) ?? [])]
  }

  firstOf(lease: number): Request | undefined {
    return this.byLease.get(lease)?.first
  }

  /** Returns the wait or grant that this request's owner already has for the same actions. */
  predecessorOf(request: Request): Request | undefined {
    return request.owner === null ? undefined : this.byOwner.get(ownerKeyOf(request))
  }

  add(request: Request): void {
    this.track(request)
    this.save(request)
  }

  save(request: Request): void {
    keepSupersedeDigest(request)
    this.table.save(request)
  }

  /**
   * Removes a request. The indexes depend on whether a request has a lease and whether it is revoked, so to change
   * either, remove the request first and `add` it again afterwards.
   */
  remove(request: Request): void {
    this.byLease.deleteFrom(request.lease, request.seq)
    if (this.predecessorOf(request) === request) this.byOwner.delete(ownerKeyOf(request))
    this.table.delete(request)
  }

  private track(request: Request): void {
    const { lease, seq, owner, state, hold } = request
    if (hasLease(request)) this.byLease.addTo(lease, seq, request)
    if (owner !== null && state !== 'parked' && !hold?.revokedAs) this.byOwner.set(ownerKeyOf(request), request)
  }
}
