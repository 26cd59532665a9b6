// The steps that workloads share for acquiring, holding and releasing a grant.
import { setTimeout as sleep } from 'node:timers/promises'
import { assert } from '../../../src/base/assert.js'
import { hostClock } from '../../../src/client/host-clock.js'
import type { Grant, Holdable } from '../../../src/client/index.js'
import { HeldGrant } from '../../../src/client/sessions/grant.js'
import type { Fields } from '../../history/operation.js'
import type { Caller } from '../caller.js'
import type { StepContext } from './workload.js'

const HOLD_MS = { usual: 40, long: 3000 }
/** This share of holds is long. A long hold outlasts the TTL, so it depends on renewals. */
const LONG_HOLD_SHARE = 0.002
const NOTE_EVERY_MS = 100
const TIMEOUTS_MS = [10, 60, 400, 4000]

interface Holding {
  grant: Grant
  /** The id of the call that acquired the grant. */
  id: string
}

/** Acquires in a randomly chosen way, holds for a while, and releases. `what` tells the model what was requested. */
export async function holdOnce(
  { caller, random }: StepContext,
  key: string,
  holdable: Holdable,
  what: Fields = {},
): Promise<void> {
  // All random values are drawn first, so that the cluster's responses do not change the later choices.
  const tries = random() < 0.3
  const timeout = TIMEOUTS_MS[Math.floor(random() * (TIMEOUTS_MS.length + 1))]
  const holdMs = drawHoldMs(random)
  const ending = random() < 0.2 ? 'abort' : 'release'

  const holding = await (tries
    ? acquire(caller, key, 'try', what, () => holdable.tryAcquire())
    : acquire(caller, key, 'acquire', timeout ? { ...what, timeout } : what, () => holdable.acquire({ timeout })))
  if (!holding) return
  await keep(caller, holding, holdMs)
  await endGrant(caller, key, holding, ending)
}

export function drawHoldMs(random: () => number): number {
  return random() * HOLD_MS[random() < LONG_HOLD_SHARE ? 'long' : 'usual']
}

/** Holds the grant for `holdMs` or until it is lost, and keeps recording until when it is certain to be held. */
export async function keep(caller: Caller, holding: Holding, holdMs: number): Promise<void> {
  for (let leftMs = holdMs; leftMs > 0 && !holding.grant.signal.aborted; leftMs -= NOTE_EVERY_MS) {
    await sleep(Math.min(leftMs, NOTE_EVERY_MS))
    if (leftMs > NOTE_EVERY_MS) caller.note(holding.id, { until: certainUntil(caller, holding.grant) })
  }
}

/** Resolves to whether all `size` tokens can be held at once, which shows that none has leaked. */
export async function holdAll(
  { caller }: StepContext,
  key: string,
  holdable: Holdable,
  size: number,
  what: Fields = {},
): Promise<boolean> {
  const options = { timeout: 5000 }
  const input = { ...what, ...options }
  const asking = Array.from({ length: size }, () =>
    acquire(caller, key, 'acquire', input, () => holdable.acquire(options)),
  )
  const holdings = await Promise.all(asking)
  const released = await Promise.all(holdings.map(async (held) => held && endGrant(caller, key, held, 'release')))
  return released.every(Boolean)
}

export async function acquire(
  caller: Caller,
  key: string,
  f: string,
  input: Fields,
  request: () => Promise<Grant | undefined>,
): Promise<Holding | undefined> {
  let holding: Holding | undefined
  await caller.call(key, f, input, async (id): Promise<Fields> => {
    const grant = await request()
    holding = grant && { grant, id }
    return grant ? { fence: grant.fence, until: certainUntil(caller, grant) } : { refused: true }
  })
  return holding
}

export async function endGrant(
  caller: Caller,
  key: string,
  { grant }: Holding,
  how: 'release' | 'abort',
): Promise<boolean> {
  const end = async (): Promise<Fields> => ({ released: await grant[how]() })
  return (await caller.call(key, 'release', { fence: grant.fence, how }, end))?.released === true
}

/**
 * Returns the time at which the library would abort the grant's signal if no renewal succeeded. The cluster must not
 * take the grant back before then.
 */
function certainUntil(caller: Caller, grant: Grant): number {
  assert(grant instanceof HeldGrant, 'a grant is a HeldGrant')
  // The history's clock is read first. A pause between the two readings then makes the result too early, which is safe,
  // and never too late.
  let until = caller.now()
  const stopWatching = grant.watchDeadline((at) => (until += at - hostClock.now()))
  stopWatching()
  return Math.floor(until)
}
