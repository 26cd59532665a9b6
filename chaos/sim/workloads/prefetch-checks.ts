import { PetrelError } from '../../../src/api/errors.js'
import { prefetchOf } from '../../../src/api/groups.js'
import type { Group } from '../../../src/machine/messaging/groups/group.js'
import { check } from '../violation.js'

/** A message's latest claim, as it was after the last entry that had it. */
interface SeenClaim {
  fence: number
  attempts: number
  /** Whether its primary had other claims too. */
  hadCompany: boolean
}

/** Checks the bound on a primary's claims, and that a message loses an attempt only if it is known to be at fault. */
export class PrefetchChecks {
  private readonly byMessage = new Map<number, SeenClaim>()
  private readonly signals = new Map<number, AbortSignal>()
  private readonly thrown = new Set<number>()

  noteBegun(fence: number, signal: AbortSignal): void {
    this.signals.set(fence, signal)
  }

  noteThrown(fence: number): void {
    this.thrown.add(fence)
  }

  checkClaims({ slots, settings }: Group): void {
    for (const { primary } of slots) {
      const claims = [...(primary?.inbox ?? [])].filter(({ claimedFrom }) => claimedFrom !== undefined)
      const hadCompany = claims.length > 1
      const most = primary?.row.pipelined ? prefetchOf(settings) : 1
      check(claims.length <= most, 'a primary has at most prefetch claims', () => settings.name)
      for (const { id, position: fence, attempts = 0, suspect } of claims) {
        const what = (): string => `message ${id} of ${settings.name}, under fence ${fence}`
        check(!suspect || !hadCompany, 'a suspect is claimed alone', what)
        const earlier = this.byMessage.get(id)
        const isFair = !earlier?.hadCompany || attempts === earlier.attempts || this.hasFailed(earlier.fence)
        check(isFair, "no message loses an attempt for another's fault", what)
        this.byMessage.set(id, { fence, attempts, hadCompany })
      }
    }
  }

  private hasFailed(fence: number): boolean {
    const reason: unknown = this.signals.get(fence)?.reason
    return this.thrown.has(fence) || (reason instanceof PetrelError && reason.code === 'TIMEOUT')
  }
}
