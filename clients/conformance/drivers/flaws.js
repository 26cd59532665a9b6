/** The flaws that minimal.js can be given. Each has the scenario that catches it, and what that scenario then reports. */
export const FLAWS = {
  'no-renewal': ['leases: a grant and a wait outlast the TTL', /the cluster has ended the grant/],
  'no-deadline': ['leases: a client that is cut off lets go before its successor is granted', /still holds/],
  'deadline-from-answer': ['leases: the deadline counts from when a renewal was sent', /still holds/],
  'no-recalls': ['leases: a renewal does not extend a revoked grant', /still holds/],
  'no-early-recalls': ['leases: a grant whose recall has overtaken it is not held', /the client holds/],
  'one-lease': ['leases: a loss ends the waits too, and the next call takes a new lease', /LEASE_LOST/],
  'one-node': ["failover: the client's node resets its connections", /LEASE_LOST/],
  'no-time-limit': ["failover: the client's node stops answering", /LEASE_LOST/],
  'new-key-for-each-attempt': ['exactly once: the reply to a fire is lost', /[2-9] !== 1/],
  'no-withdrawal': ['waiting: a request that is abandoned in doubt is rolled back', /fences/],
  'no-late-check': ["recipes: a rate's grant that arrives late is replaced", /15% of a window old/],
}
