// Handshakes and cluster notices come by the thousand after an election. Each turn of the event loop therefore does only
// a few of them, which leaves time for Raft's messages and for lease renewals. Those two are never paced.
import type { Clock } from '../../base/clock.js'
import { Pacer } from '../../base/pacer.js'

/**
 * The kinds of paced work, most urgent first. A client that is waiting for an answer hears of a new leader first. After
 * that, handshakes that have begun are finished before more begin.
 */
const KINDS = ['urgent notice', 'hello', 'upgrade', 'notice', 'accept'] as const
const PER_TURN = { tasks: 32, ms: 4 }

export type ConnectionPacer = Pacer<(typeof KINDS)[number]>

export const createConnectionPacer = (clock: Clock): ConnectionPacer => new Pacer(clock, KINDS, PER_TURN)
