/** The figures that give a waiter its place in the cluster's single order of service. */
export interface ServiceOrder {
  priority: number
  /** For a waiter with a fair key, this is the position of its turn. For any other waiter, it is the arrival number. */
  position: number
  /** The arrival number of the request. For a group, this is the number that it was given when it became complete. */
  arrival: number
}

/**
 * Compares waiters in the order of service: the higher priority first, and then the lower position. Two waiters have
 * the same position only while one hands its turn to the other, and their arrival numbers then keep them apart.
 */
export const compareWaiters = (a: ServiceOrder, b: ServiceOrder): number =>
  b.priority - a.priority || a.position - b.position || a.arrival - b.arrival
