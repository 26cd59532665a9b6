/** The two figures that give a waiter its place in the cluster's single order of service. */
export interface ServiceOrder {
  priority: number
  /** The arrival number of the request. For a group, this is the number that it was given when it became complete. */
  arrival: number
}

/** Compares waiters in the order of service: the higher priority first, and then the earlier arrival. */
export const compareWaiters = (a: ServiceOrder, b: ServiceOrder): number =>
  b.priority - a.priority || a.arrival - b.arrival
