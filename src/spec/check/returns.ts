import { assertDefined } from '../../base/assert.js'
import type { Arc, Transition } from '../../petri/net.js'
import type { Delay } from '../action.js'
import type { CompiledProtocol } from '../compile.js'

/** The tokens that one run of an action spends or lets cool down. They come back together. */
interface Batch {
  /** The tokens as text, such as `requests + 100 × words`. */
  name: string
  /** The place that counts how many such batches have yet to come back. */
  place: number
  transition: Transition
}

/**
 * Models the tokens that come back after a delay. The protocol's own net counts them one by one, but the model counts
 * whole batches. Returning single tokens would add markings that no cluster can reach, and would multiply the states.
 */
export class ReturnModel {
  /** The model's places: those of the protocol, with a place for each kind of batch instead of the returning places. */
  readonly places: string[]
  readonly batches: Batch[] = []
  private readonly firstReturning: number
  private readonly batchOf = new Map<Delay, Batch>()

  constructor({ net, returns, actions }: CompiledProtocol) {
    this.firstReturning = net.places.length - returns.size
    this.places = net.places.slice(0, this.firstReturning)
    const byArcs = new Map<string, Batch>()
    for (const delay of [...actions.values()].flatMap(({ spend, cooldown }) => [spend ?? [], cooldown ?? []].flat())) {
      const arcs = delay.arcs.toSorted((a, b) => a.place - b.place)
      const key = JSON.stringify(arcs)
      const batch = byArcs.get(key) ?? this.addBatch(arcs)
      byArcs.set(key, batch)
      this.batchOf.set(delay, batch)
    }
  }

  /** Returns an effect of the protocol's net without its arcs to the returning places. */
  withoutReturning(effect: Arc[]): Arc[] {
    return effect.filter(({ place }) => place < this.firstReturning)
  }

  /** Returns the arcs that begin the delay for `count` runs of an action. There are none if there is no delay. */
  begin(delay: Delay | undefined, count = 1): Arc[] {
    return delay ? [{ place: assertDefined(this.batchOf.get(delay), "the delay's batch").place, weight: count }] : []
  }

  private addBatch(arcs: Arc[]): Batch {
    const name = arcs
      .map(({ place, weight }) => `${weight === 1 ? '' : `${weight} × `}${this.places[place]}`)
      .join(' + ')
    const isOneToken = arcs.length === 1 && arcs[0]?.weight === 1
    const place = this.places.push(isOneToken ? `returning.${name}` : `returning.(${name})`) - 1
    const transition = { atLeast: [{ place, weight: 1 }], below: [], effect: [{ place, weight: -1 }, ...arcs] }
    const batch = { name, place, transition }
    this.batches.push(batch)
    return batch
  }
}
