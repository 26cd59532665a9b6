import { Machine } from '../machine/machine.js'
import type { MemberId } from '../raft/types.js'
import type { Checkpoint, Disk, SnapshotChunk } from './ports.js'
import type { SenderHost } from './snapshot-sender.js'

interface Incoming {
  term: number
  transfer: number
  received: number
  staged: number
  machine: Machine
}

export interface Snapshot {
  from: MemberId
  term: number
  checkpoint: Checkpoint
  machine: Machine
}

/**
 * Gathers one snapshot at a time, staging each chunk on disk before it asks for the next, and then builds its machine
 * a step at a time. The last chunk is answered by Raft, when the install is synced.
 */
export class SnapshotReceiver {
  private incoming: Incoming | undefined
  private building: { snapshot: Snapshot; steps: Iterator<undefined> } | undefined
  private newest = { term: 0, transfer: 0 }

  constructor(private readonly host: Pick<SenderHost, 'send' | 'whenDone'> & { disk: Pick<Disk, 'stage'> }) {}

  get isBuilding(): boolean {
    return this.building !== undefined
  }

  onChunk(from: MemberId, { term, transfer, number, checkpoint, records }: SnapshotChunk): void {
    // A leader that has tired of waiting begins again, which would drop the staged records that the machine stands for.
    if (this.building) return
    if (number === 0 && (term - this.newest.term || transfer - this.newest.transfer) > 0) {
      this.newest = { term, transfer }
      this.incoming = { term, transfer, received: 0, staged: 0, machine: new Machine() }
    }
    const { incoming } = this
    if (incoming?.term !== term || incoming.transfer !== transfer) return
    const acknowledge = (): void => this.host.send(from, { type: 'snapshot-ack', term, transfer, number })
    if (number < incoming.staged) acknowledge()
    if (number !== incoming.received) return

    const { machine } = incoming
    incoming.received++
    this.host.whenDone(this.host.disk.stage(records, number === 0), () => {
      incoming.staged++
      if (records.length > 0) acknowledge()
    })
    if (records.length > 0) return machine.store.load(records)
    this.incoming = undefined
    this.building = { snapshot: { from, term, checkpoint, machine }, steps: machine.restore() }
  }

  /** Takes one step, and returns the snapshot after the last. */
  build(): Snapshot | undefined {
    const { building } = this
    if (!building?.steps.next().done) return undefined
    this.building = undefined
    return building.snapshot
  }
}
