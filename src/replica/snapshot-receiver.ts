import type { MemberId } from '../raft/types.js'
import type { Disk, SnapshotChunk, StateRecord } from './ports.js'
import type { SenderHost } from './snapshot-sender.js'

interface Incoming {
  term: number
  transfer: number
  received: number
  staged: number
  records: StateRecord[]
}

/** Gathers one snapshot at a time, staging each chunk on disk before it asks for the next. */
export class SnapshotReceiver {
  private incoming: Incoming | undefined
  private newest = { term: 0, transfer: 0 }

  constructor(private readonly host: Pick<SenderHost, 'send' | 'whenDone'> & { disk: Pick<Disk, 'stage'> }) {}

  /** Returns every record once the last chunk arrives. That chunk is answered by Raft, when the install is synced. */
  onChunk(from: MemberId, { term, transfer, number, records }: SnapshotChunk): StateRecord[] | undefined {
    if (number === 0 && (term - this.newest.term || transfer - this.newest.transfer) > 0) {
      this.newest = { term, transfer }
      this.incoming = { term, transfer, received: 0, staged: 0, records: [] }
    }
    const { incoming } = this
    if (incoming?.term !== term || incoming.transfer !== transfer) return undefined
    const acknowledge = (): void => this.host.send(from, { type: 'snapshot-ack', term, transfer, number })
    if (number < incoming.staged) acknowledge()
    if (number !== incoming.received) return undefined

    incoming.received++
    for (const record of records) incoming.records.push(record)
    this.host.whenDone(this.host.disk.stage(records, number === 0), () => {
      incoming.staged++
      if (records.length > 0) acknowledge()
    })
    if (records.length > 0) return undefined
    this.incoming = undefined
    return incoming.records
  }
}
