// The fixed limits, and the limits that an operator can change.
export const CLIENT_PROTOCOL_VERSION = 1
export const DEFAULT_PORT = 7401
export const DEFAULT_NODE_COUNT = 3
/** A client gives up its lease early by this fraction of the TTL, to allow for clocks that run at different rates. */
export const DRIFT_MARGIN = 0.1

export const LIMITS = {
  frameBytes: 1024 * 1024,
  frameDepth: 16,
  protocolBytes: 256 * 1024,
  /** The most places in a protocol, and likewise the most actions, roles, params, channels and invariants. */
  protocolItems: 1000,
  expressionLength: 1000,
  initialTokens: 1_000_000_000,
  arcWeight: 1_000_000,
  /** The most parties of one action in a `together` group. */
  parties: 100_000,
  /**
   * The most parties in a whole `together` group of a user's protocol. Unlike a barrier's, they all start in one step.
   */
  groupParties: 10_000,
  /** The most participants in a session that has channels. */
  channelParticipants: 10_000,
  /** The most targets that one request may name. */
  targets: 64,
  /** The holders that an explanation lists for each session of a waiter. */
  blockers: 16,
  nameLength: 1024,
  /** The name of a client, which each of its waits and grants repeats. */
  clientNameLength: 128,
  /** The value that a candidate gives in an election, as JSON. */
  leaderValueBytes: 4096,
  minTtlMs: 1000,
  maxTtlMs: 86_400_000,
  /** Commands that one lease may have sent without acknowledging their replies. The library queues the rest. */
  unansweredCommands: 1024,
  /** Calls that one client may have made without an answer, sent or not. Giving something back is never refused. */
  pendingCalls: 100_000,
  /** Reads that one connection may have open. The library queues the rest. */
  openQueries: 256,
  /** Sessions that one connection watches or is enrolled in. */
  watches: 100_000,
  /** Waits that one renewal may ask about. */
  resyncedWaits: 2048,
  /** How long an HTTP call may take to reach the log. */
  callLifeMs: 15_000,
  /** How long an `Idempotency-Key` is remembered, and the outcome of an HTTP caller's wait. */
  receiptMs: 600_000,
  /** Keys in one `Idempotency-Done` header. */
  doneKeys: 64,
  tokens: 10_000,
  quotas: 10_000,
  members: 32,
  /** The largest body of a message. */
  bodyBytes: 16 * 1024 * 1024,
  /** A longer body travels in parts of at most this many characters. */
  partLength: 64 * 1024,
  parts: 2048,
  /** The roles and participants that one message may name. */
  addressees: 64,
  /** The most characters that may wait for one receiver or standby, or be retained, however few messages that is. */
  windowBytes: 64 * 1024 * 1024,
  /** Inboxes that one connection reads. */
  inboxes: 100_000,
  /** The most tasks in a workflow. Each task takes three places of the workflow's net. */
  workflowTasks: 250,
  dataObjects: 250,
  workflows: 10_000,
  /** The largest input of a run, output or progress of a task, or data object, as JSON. */
  valueBytes: 256 * 1024,
  valueDepth: 32,
  /** The most characters in all the values of one run together. */
  runBytes: 4 * 1024 * 1024,
  /** The most signals that one run keeps until tasks consume them, and the most characters in their bodies together. */
  keptSignals: 1000,
  keptSignalBytes: 4 * 1024 * 1024,
  /** The latest consumed signals of one run whose ids are remembered. */
  signalIds: 10_000,
  /** The most elements in the list of a task's `forEach`. */
  items: 100_000,
  /** The highest `concurrency` of a task whose items start child runs. */
  childrenAtOnce: 1000,
  /** The most levels of child runs below a run that a user or a schedule has started. */
  childDepth: 16,
  /** The most live runs below such a run, at all levels together, and the most memory that they may take at their start. */
  liveDescendants: 10_000,
  descendantBytes: 128 * 1024 * 1024,
  /** The most ended runs that are kept below such a run. */
  endedDescendants: 1000,
  /** The events of one task that its run's history keeps. */
  taskEvents: 64,
  /** The latest attempts at one task whose results may still be adopted. */
  adoptable: 16,
  /**
   * The most runs of a workflow in which one task waits for the same resources at once. Later runs ask in their turn.
   */
  askingTasks: 1000,
  /** The most task handlers of one worker. */
  handlers: 1000,
  concurrency: 4096,
  /** Runs, work items or incidents in one answer. */
  page: 256,
  /** Runs and worklists that one connection follows. */
  followed: 200_000,
  groups: 10_000,
  topicFilters: 64,
  primaries: 64,
  instances: 1000,
  /** The largest state of a group's slot, as JSON. */
  stateBytes: 256 * 1024,
  /** The highest `prefetch` of a group, and the most claims that all of its slots may have together. */
  prefetch: 1000,
  groupClaims: 4096,
  /** The most characters in the bodies that one slot has claimed behind its first claim. */
  prefetchLength: 1_000_000,
  /** Messages that one handler may emit. */
  emitted: 256,
  /** The most messages by which a hot standby may lag. A standby that lags further skips the oldest messages. */
  standbyLag: 100_000,
  causeLength: 1000,
  /** Parked messages that one operation resends or discards. */
  parkedPerOperation: 1000,
} as const

const MAX_TUNABLE_COUNT = 100_000_000

const count = (initial: number): Tunable => ({ initial, least: 1, most: MAX_TUNABLE_COUNT })
/** A node must be able to read whatever is in the log, so a size can only be lowered. */
const size = (least: number, most: number): Tunable => ({ initial: most, least, most })

interface Tunable {
  initial: number
  least: number
  most: number
}

/**
 * The limits that an operator can change. Replicas must agree on the defaults, so a new default needs a new cluster
 * version.
 */
export const TUNABLE_LIMITS = {
  sessions: count(1_000_000),
  waiters: count(1_000_000),
  leases: count(100_000),
  /** The most waits and grants that one lease may have. */
  requestsPerLease: count(100_000),
  /** Answers that the cluster remembers for HTTP callers. */
  receipts: { initial: 250_000, least: 16, most: MAX_TUNABLE_COUNT },
  /** What all stored messages may take up, on each node. */
  messageBytes: { initial: 256 * 1024 * 1024, least: 1024 * 1024, most: 2 ** 40 },
  /** Runs that have ended count towards this limit until they are removed. */
  runs: count(1_000_000),
  /** The most that the values of all runs may take up on each node. No run starts once this is reached. */
  workflowBytes: { initial: 256 * 1024 * 1024, least: 1024 * 1024, most: 2 ** 40 },
  /** Lowers the memory budget below what follows from the smallest voter's heap. */
  memoryBytes: { initial: 2 ** 40, least: 1024 * 1024, most: 2 ** 40 },
  /** Units of work, each about one grant, after which an entry leaves the rest of a large step to the next entries. */
  workPerEntry: { initial: 256, least: 1, most: 4096 },
  /** The most client connections to one node. */
  connections: count(10_000),
  frameBytes: size(64 * 1024, LIMITS.frameBytes),
  // The library's own frames nest 8 deep.
  frameDepth: size(8, LIMITS.frameDepth),
  nameLength: size(16, LIMITS.nameLength),
  protocolBytes: size(1024, LIMITS.protocolBytes),
  protocolItems: size(1, LIMITS.protocolItems),
}

export type Limits = Record<keyof typeof TUNABLE_LIMITS, number>

export const DEFAULT_LIMITS = Object.fromEntries(
  Object.entries(TUNABLE_LIMITS).map(([name, { initial }]) => [name, initial]),
) as Limits
