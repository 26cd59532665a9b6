// Lets a `run` of a re-entrant lock pass if an enclosing `run` of the same async call chain holds that lock.
import { PetrelError, quote } from '../../api/errors.js'
import type { ClientContext } from '../context.js'
import type { CallChains } from '../platform.js'
import type { Grant, HeldGrant } from './grant.js'

/** One call of a `run`'s function. Whatever that function starts inherits the frame, and may outlive it. */
interface Frame {
  hold: SharedHold
  parent: Frame | undefined
  /** Only a frame whose function is still running lets a nested `run` pass. */
  isOpen: boolean
}

function openFrames(chains: CallChains): Frame[] {
  const frames: Frame[] = []
  for (let frame = chains.current() as Frame | undefined; frame; frame = frame.parent)
    if (frame.isOpen) frames.push(frame)
  return frames
}

/** A grant that an outer `run` has acquired, and that the `run`s nested in it share. */
export class SharedHold {
  private nested = 0
  private readonly onIdle: (() => void)[] = []
  private outerFrame: Frame | undefined

  /** `locks` has the names of the re-entrant locks among the things that the grant holds. */
  constructor(
    private readonly chains: CallChains,
    private readonly context: ClientContext,
    private readonly locks: string[],
    private readonly grant: HeldGrant,
  ) {}

  /**
   * Returns the hold under which a `run` passes, or undefined if the present chain holds none of its re-entrant locks.
   * `count` is the number of all the things that the `run` names.
   */
  static enclosing(chains: CallChains, context: ClientContext, locks: string[], count: number): SharedHold | undefined {
    for (const { hold } of openFrames(chains)) {
      const held = hold.context === context ? locks.filter((name) => hold.locks.includes(name)) : []
      if (held.length === count) return hold
      if (held[0] === undefined) continue
      // Waiting would deadlock, and a second grant for the rest would give the function two fences.
      throw new PetrelError(
        'INVALID',
        `an enclosing run holds the re-entrant lock ${quote(held[0])}, but not everything else that this run names; ` +
          'ask for the other things in a run of their own, or name them all as re-entrant locks in the enclosing run',
      )
    }
    return undefined
  }

  /** Calls the outer `run`'s function, and settles only when all nested `run`s have ended too. */
  async runOuter<T>(work: (grant: Grant) => T | Promise<T>): Promise<T> {
    const frame = (this.outerFrame = this.newFrame())
    const grant = this.viewOfGrant((end) => this.endEarly(end))
    try {
      return await this.chains.run(frame, () => work(grant))
    } finally {
      await this.closeOuter()
    }
  }

  /** Calls a nested `run`'s function. As any `run` does, it rejects if the grant has been lost. */
  async runNested<T>(work: (grant: Grant) => T | Promise<T>): Promise<T> {
    const { signal } = this.grant
    signal.throwIfAborted()
    const frame = this.newFrame()
    // The grant belongs to the outer `run`, so a nested one cannot end it.
    const grant = this.viewOfGrant(() => Promise.resolve(!this.grant.signal.aborted))
    this.nested++
    try {
      const result = await this.chains.run(frame, () => work(grant))
      this.grant.signal.throwIfAborted()
      return result
    } finally {
      frame.isOpen = false
      if (--this.nested === 0) for (const resume of this.onIdle.splice(0)) resume()
    }
  }

  /** The parent is the nearest open frame, so that a `run` which schedules the next one does not build an endless list. */
  private newFrame(): Frame {
    return { hold: this, parent: openFrames(this.chains)[0], isOpen: true }
  }

  private async closeOuter(): Promise<void> {
    if (this.outerFrame) this.outerFrame.isOpen = false
    if (this.nested > 0) await new Promise<void>((resume) => this.onIdle.push(resume))
  }

  /** Ends the grant at the request of the outer function, once no nested `run` relies on it. */
  private async endEarly(end: () => Promise<boolean>): Promise<boolean> {
    if (openFrames(this.chains).some((frame) => frame.hold === this && frame !== this.outerFrame)) {
      throw new PetrelError('INVALID', 'a nested run cannot end the grant of the run that encloses it')
    }
    await this.closeOuter()
    return end()
  }

  private viewOfGrant(ending: (end: () => Promise<boolean>) => Promise<boolean>): Grant & Pick<HeldGrant, 'toJSON'> {
    const { grant } = this
    return {
      fence: grant.fence,
      waited: grant.waited,
      get signal() {
        return grant.signal
      },
      charge: grant.charge,
      release: () => ending(grant.release),
      abort: () => ending(grant.abort),
      [Symbol.asyncDispose]: async () => void (await ending(grant.release)),
      toJSON: () => grant.toJSON(),
    }
  }
}
