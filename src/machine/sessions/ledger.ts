import { RankedGroups } from '../../base/ranked.js'
import type { Sizing } from '../memory/sizing.js'
import { requestKeyOf } from '../recalls.js'
import type { Store, Table } from '../store.js'
import type { Request } from './rows.js'

/** Parked and orphaned grants belong to no lease. */
export const hasLease = ({ state, hold }: Request): boolean => state !== 'parked' && !hold?.orphaned

const ownerKeyOf = ({ owner, ownerToken, parts }: Request): string =>
  JSON.stringify([owner, ownerToken, parts.map(({ session, action }) => JSON.stringify([session, action])).sort()])

/** The rows of all requests, by who answers for them. */
export class Ledger {
  private readonly table: Table<Request>
  private readonly byLease = new RankedGroups<number, Request>()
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

  /** In the order in which they were asked. */
  of(lease: number): Request[] {
    return [...(this.byLease.get(lease) ?? [])]
  }

  firstOf(lease: number): Request | undefined {
    return this.byLease.get(lease)?.first
  }

  /** The wait or grant that this request's owner already has for the same things. */
  predecessorOf(request: Request): Request | undefined {
    return request.owner === null ? undefined : this.byOwner.get(ownerKeyOf(request))
  }

  add(request: Request): void {
    this.track(request)
    this.save(request)
  }

  save(request: Request): void {
    this.table.save(request)
  }

  /** Call it before a change to whether it has a lease or is revoked, and then `add` it again. */
  remove(request: Request): void {
    this.byLease.unfile(request.lease, request.seq)
    if (this.predecessorOf(request) === request) this.byOwner.delete(ownerKeyOf(request))
    this.table.delete(request)
  }

  private track(request: Request): void {
    const { lease, seq, owner, state, hold } = request
    if (hasLease(request)) this.byLease.file(lease, seq, request)
    if (owner !== null && state !== 'parked' && !hold?.revokedAs) this.byOwner.set(ownerKeyOf(request), request)
  }
}
