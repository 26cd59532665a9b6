interface ListNode<T> {
  item: T
  next: ListNode<T> | undefined
}

/** A first-in, first-out queue. It is a linked list, because `shift` on a long array copies all remaining items. */
export class Fifo<T> {
  size = 0
  /** The sum of the weights of the items in the queue. */
  weight = 0
  private head: ListNode<T> | undefined
  private tail: ListNode<T> | undefined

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

  /** Removes the oldest items until the queue is within both bounds or has one item left. Returns the removed items. */
  trim(size: number, weight: number): T[] {
    const dropped: T[] = []
    while (this.size > 1 && (this.size > size || this.weight > weight)) dropped.push(this.shift() as T)
    return dropped
  }

  takeAll(): T[] {
    return Array.from({ length: this.size }, () => this.shift() as T)
  }
}
