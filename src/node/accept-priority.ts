import { type Clock, systemClock } from '../base/clock.js'

/** The longest that a turn of the replica waits for connections, which is far below the time between heartbeats. */
const MAX_WAIT_MS = 15

/**
 * Gives new connections priority over the replica's turns. libuv accepts one connection in each iteration of the event
 * loop. If every iteration also ran a turn, a busy node would accept only a hundred or so a second, and the rest would
 * time out in the listen queue. So while connections keep coming, a turn that is scheduled on `clock` lets a few more
 * iterations pass first.
 */
export class AcceptPriority {
  readonly clock: Clock = { ...systemClock, soon: (callback) => this.afterAccepting(callback) }
  private accepted = 0
  private acceptedAtLastTurn = 0

  noteAccepted(): void {
    this.accepted++
  }

  private afterAccepting(turn: () => void): void {
    let seen = this.acceptedAtLastTurn
    let waitingSince: number | undefined
    const check = (): void => {
      if (this.accepted !== seen && systemClock.now() - (waitingSince ??= systemClock.now()) < MAX_WAIT_MS) {
        seen = this.accepted
        return systemClock.soon(check)
      }
      this.acceptedAtLastTurn = this.accepted
      turn()
    }
    systemClock.soon(check)
  }
}
