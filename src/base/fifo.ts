interface Link<T> {
  item: T
  next: Link<T> | undefined
}

/** First in, first out. An array's `shift` copies all the rest once the array is long. */
export class Fifo<T> {
  size = 0
  /** The sum of its items' weights. */
  weight = 0
  private head: Link<T> | undefined
  private tail: Link<T> | undefined

  constructor(private readonly weigh: (item: T) => number = () => 0) {}

  get first(): T | undefined {
    return this.head?.item
  }

  push(item: T): void {
    const link = { item, next: undefined }
    if (this.tail) this.tail.next = link
    else this.head = link
    this.tail = link
    this.size++
    this.weight += this.weigh(item)
  }

  shift(): T | undefined {
    if (!this.head) return undefined
    const { item, next } = this.head
    this.head = next
    if (!next) this.tail = undefined
    this.size--
    this.weight -= this.weigh(item)
    return item
  }

  /** Removes the oldest until it is within both bounds or has one left, and returns them. */
  trim(size: number, weight: number): T[] {
    const dropped: T[] = []
    while (this.size > 1 && (this.size > size || this.weight > weight)) dropped.push(this.shift() as T)
    return dropped
  }

  takeAll(): T[] {
    return Array.from({ length: this.size }, () => this.shift() as T)
  }
}
