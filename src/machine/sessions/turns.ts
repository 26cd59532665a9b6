import { present } from '../../base/assert.js'
import { Ranked, RankedGroups } from '../../base/ranked.js'
import type { Round, SessionRow } from './rows.js'
import type { Waiter } from './waiter.js'

/** The waiters of a round-robin action, by seat. */
export class Turns {
  private readonly bySeat = new RankedGroups<number, Waiter>()
  private readonly seats = new Ranked<number>()

  constructor(
    private readonly row: SessionRow,
    private readonly action: string,
  ) {}

  get next(): Waiter {
    const { served = 0, lastSeat = null } = this.round ?? {}
    const following = this.seats.above(served)
    const seat = following !== undefined && following <= (lastSeat ?? Infinity) ? following : this.seats.first
    return present(this.bySeat.get(present(seat, 'a seat'))?.first, "the seat's waiter")
  }

  private get round(): Round | undefined {
    return this.row.rounds.find(({ action }) => action === this.action)
  }

  add(waiter: Waiter): void {
    const { seat } = waiter.wait
    if (!this.bySeat.has(seat)) this.seats.add(seat, seat)
    this.bySeat.file(seat, waiter.arrival, waiter)
  }

  remove({ arrival, wait: { seat } }: Waiter): void {
    this.bySeat.unfile(seat, arrival)
    if (!this.bySeat.has(seat)) this.seats.delete(seat)
  }

  /** A round takes no new seats once someone waits for the next, or a stream of newcomers would keep it from ending. */
  serve(seat: number, newestSeat: number): void {
    const { round, action, row } = this
    const goesOn = round?.lastSeat != null && seat > round.served && seat <= round.lastSeat
    const isAwaited = (this.seats.first ?? seat) < seat
    const lastSeat = !isAwaited ? null : goesOn ? round.lastSeat : newestSeat
    row.rounds = [...row.rounds.filter((other) => other !== round), { action, served: seat, lastSeat }]
  }
}
