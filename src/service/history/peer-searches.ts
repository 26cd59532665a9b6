import type { Clock } from '../../base/clock.js'
import type { MemberId } from '../../raft/types.js'
import type { NodeReplica } from '../state-machine.js'
import { fillGaps, type Findings } from './findings.js'
import { limitOf, type Search } from './search.js'

/** A node answers with its gaps if the other members have not filled them by this time. */
const MAX_WAIT_MS = 900

type Note = { id: number } & ({ search: Search } | { findings: Findings | null })

/** Every node has the gap of a restore, and trimmed records are gone because the operator's settings say so. */
const hasFillableGap = ({ gaps }: Findings): boolean =>
  gaps.some(({ reason }) => reason !== 'trimmed' && reason !== 'restored')

/** Asks the other members for the records that this node lacks, and answers their searches in turn. */
export class PeerSearches {
  private readonly open = new Map<number, (from: MemberId, findings: Findings | null) => void>()
  private lastId: number

  constructor(
    private readonly replica: NodeReplica,
    private readonly clock: Clock,
    wallClock: () => number,
    private readonly searchHere: (search: Search, member: MemberId) => Promise<Findings>,
  ) {
    // The ids start from the clock, so that an answer to the process before a restart matches no search of this one.
    this.lastId = Math.floor(wallClock()) * 1000
    replica.onNote = (from, text) => void this.receive(from, text).catch(() => undefined)
  }

  async complete(search: Search, own: Findings): Promise<Findings> {
    const { raft, machine } = this.replica
    const awaited = new Set(raft.log.membership.members.map(({ id }) => id).filter((id) => id !== raft.id))
    // A node of the first release closes its link at a message that it does not know.
    if (!hasFillableGap(own) || awaited.size === 0 || machine.settings.version < 2) return own
    const id = ++this.lastId
    let findings = own
    await new Promise<void>((resolve) => {
      const cancel = this.clock.after(MAX_WAIT_MS, resolve)
      this.open.set(id, (from, other) => {
        if (awaited.delete(from) && other) findings = fillGaps(findings, other, limitOf(search))
        if (awaited.size > 0 && hasFillableGap(findings)) return
        cancel()
        resolve()
      })
      for (const member of awaited) this.send(member, { id, search })
    })
    this.open.delete(id)
    return findings
  }

  private async receive(from: MemberId, text: string): Promise<void> {
    const note = JSON.parse(text) as Note
    if ('findings' in note) return this.open.get(note.id)?.(from, note.findings)
    this.send(from, { id: note.id, findings: await this.searchHere(note.search, from).catch(() => null) })
  }

  private send(to: MemberId, note: Note): void {
    this.replica.sendNote(to, JSON.stringify(note))
  }
}
