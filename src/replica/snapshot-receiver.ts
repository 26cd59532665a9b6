import type { MemberId } from '../raft/types.js'
import type { Checkpoint, Disk, SnapshotChunk } from './interfaces.js'
import type { SenderHost } from './snapshot-sender.js'
import type { StateMachine } from './state-machine.js'

interface ReceiverHost<Machine> extends Pick<SenderHost, 'send' | 'whenDone'> {
  disk: Pick<Disk, 'stage'>
  createMachine(): Machine
}

interface Incoming<Machine> {
  term: number
  transfer: number
  received: number
  staged: number
  machine: Machine
}

export interface Snapshot<Machine> {
  from: MemberId
  term: number
  checkpoint: Checkpoint
  machine: Machine
}

/**
 * Receives one snapshot at a time (Raft paper §7). Each chunk is staged on disk before it is acknowledged. After the
 * last chunk, the receiver builds the new machine in small steps. Raft acknowledges that last chunk itself, once the
 * installation is synced.
 */
export class SnapshotReceiver<Machine extends StateMachine<never, unknown>> {
  private incoming: Incoming<Machine> | undefined
  private building: { snapshot: Snapshot<Machine>; steps: Iterator<undefined> } | undefined
  private newest = { term: 0, transfer: 0 }

  constructor(private readonly host: ReceiverHost<Machine>) {}

  get isBuilding(): boolean {
    return this.building !== undefined
  }

  /** Whether the receiver holds all or part of a second machine. */
  get hasMachine(): boolean {
    return this.incoming !== undefined || this.isBuilding
  }

  onChunk(from: MemberId, { term, transfer, number, checkpoint, records }: SnapshotChunk): void {
    // Chunks are ignored while a machine is being built, because of this race:
    // 1. The build takes long, so the leader times out and begins a new transfer.
    // 2. The first chunk of that transfer drops the staged records.
    // 3. The build finishes, and installs a state whose records are no longer on the disk.
    if (this.building) return
    if (number === 0 && (term - this.newest.term || transfer - this.newest.transfer) > 0) {
      this.newest = { term, transfer }
      this.incoming = { term, transfer, received: 0, staged: 0, machine: this.host.createMachine() }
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

  /** Runs one step of building the machine, and returns the snapshot after the last step. */
  build(): Snapshot<Machine> | undefined {
    const { building } = this
    if (!building?.steps.next().done) return undefined
    this.building = undefined
    return building.snapshot
  }
}
