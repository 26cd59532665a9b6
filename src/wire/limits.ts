export const CLIENT_PROTOCOL_VERSION = 1
export const DEFAULT_PORT = 7401
export const DEFAULT_NODE_COUNT = 3

export const LIMITS = {
  frameBytes: 1024 * 1024,
  frameDepth: 16,
  protocolBytes: 256 * 1024,
  /** Of places, of actions, of roles, of params, of channels and of invariants. */
  protocolItems: 1000,
  expressionLength: 1000,
  initialTokens: 1_000_000_000,
  arcWeight: 1_000_000,
  /** Of one action in a `together` group. */
  parties: 100_000,
  /** The things that one request may name. */
  targets: 64,
  /** The holders that an explanation lists for each session of a waiter. */
  blockers: 16,
  nameLength: 1024,
  minTtlMs: 1000,
  maxTtlMs: 86_400_000,
  /** Commands that one lease may have sent without acknowledging their replies. The library queues the rest. */
  unansweredCommands: 1024,
  /** Calls that one client may have made without an answer, sent or not. Giving something back is never refused. */
  pendingCalls: 100_000,
  /** Reads that one connection may have open. The library queues the rest. */
  openQueries: 256,
  /** Waits and grants of one lease. */
  requestsPerLease: 100_000,
  /** Sessions that one connection watches or is enrolled in. */
  watches: 100_000,
  leases: 100_000,
} as const
