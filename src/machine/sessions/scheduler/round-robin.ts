import { assertDefined } from '../../../base/assert.js'
import { SortedMap, SortedMultiMap } from '../../../base/sorted-map.js'
import type { Round, SessionRow, Wait } from '../rows.js'

/**
 * Chooses whose turn it is in the queue of a round-robin action. Each waiter has a `seat`, which is the arrival number
 * of its participant or, if it has none, of its lease. A round serves one request of each waiting seat, in rising
 * order.
 */
export class RoundRobin<Waiter extends { arrival: number; wait: Wait }> {
  private readonly bySeat = new SortedMultiMap<number, Waiter>()
  private readonly seats = new SortedMap<number>()

  constructor(
    private readonly row: SessionRow,
    private readonly action: string,
  ) {}

  /** The earliest waiter of the next seat in this round or, if the round is over, of the lowest seat. */
  get next(): Waiter {
    const { served = 0, lastSeat = null } = this.round ?? {}
    const following = this.seats.above(served)
    const seat = following !== undefined && following <= (lastSeat ?? Infinity) ? following : this.seats.first
    return assertDefined(this.bySeat.get(assertDefined(seat, 'a seat'))?.first, "the seat's waiter")
  }

  private get round(): Round | undefined {
    return this.row.rounds.find(({ action }) => action === this.action)
  }

  add(waiter: Waiter): void {
    const { seat } = waiter.wait
    if (!this.bySeat.has(seat)) this.seats.add(seat, seat)
    this.bySeat.addTo(seat, waiter.arrival, waiter)
  }

  remove({ arrival, wait: { seat } }: Waiter): void {
    this.bySeat.deleteFrom(seat, arrival)
    if (!this.bySeat.has(seat)) this.seats.delete(seat)
  }

  /**
   * Records in the session's row that a seat has been served. Once a lower seat waits for the next round, the current
   * round is closed to new seats. Otherwise a stream of newcomers could keep the round from ever ending.
   */
  serve(seat: number, newestSeat: number): void {
    const { round, action, row } = this
    const goesOn = round?.lastSeat != null && seat > round.served && seat <= round.lastSeat
    const isAwaited = (this.seats.first ?? seat) < seat
    const lastSeat = !isAwaited ? null : goesOn ? round.lastSeat : newestSeat
    row.rounds = [...row.rounds.filter((other) => other !== round), { action, served: seat, lastSeat }]
  }
}
