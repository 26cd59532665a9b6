/** Counts durations by the bucket that they fall into. The last bound must be Infinity. */
export class Histogram {
  seconds = 0
  count = 0
  private readonly counts: number[]

  constructor(private readonly bounds: readonly number[]) {
    this.counts = bounds.map(() => 0)
  }

  /** As in Prometheus, each bucket also counts the durations of all lower buckets. */
  get buckets(): { bound: number; count: number }[] {
    let count = 0
    return this.bounds.map((bound, index) => ({ bound, count: (count += this.counts[index] ?? 0) }))
  }

  observe(seconds: number): void {
    const index = this.bounds.findIndex((bound) => seconds <= bound)
    this.counts[index] = (this.counts[index] ?? 0) + 1
    this.seconds += seconds
    this.count++
  }
}
