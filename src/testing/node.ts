import { Gateway } from '../frontends/websocket/gateway.js'
import { Machine } from '../machine/machine.js'
import type { Logger, Network, Relay } from '../replica/interfaces.js'
import { DEFAULT_SETTINGS, Replica } from '../replica/replica.js'
import { Evidence } from '../replica/rollback/evidence.js'
import { ClientService } from '../service/client-service.js'
import type { DefinitionCompiler } from '../service/definitions.js'
import { DEFAULT_HISTORY, HistoryStore } from '../service/history/store.js'
import { nextStepAt } from '../service/schedules/planner.js'
import { ScheduleTicker } from '../service/schedules/ticker.js'
import { MACHINE_TYPE, type NodeReplica } from '../service/state-machine.js'
import { WallClockReporter } from '../service/wall-clock-reporter.js'
import { bootstrapState } from '../setup/initial-state.js'
import { DefinitionChecker } from '../spec/check/definition-checker.js'
import { verifyDefinition } from '../spec/verify.js'
import { type EventLoop, PollClock } from './event-loop.js'
import { DISCARDING_DISK, DISCARDING_EVIDENCE_FILE, historyFilesInMemory } from './memory-storage.js'

/** The name of the node in views. Nothing listens at this address or dials it. */
export const ENDPOINT = 'test-cluster:7401'
const MEMBER = { id: 1, name: 'n1', key: '', endpoint: ENDPOINT, peer: 'test-cluster:7402' }
const CLUSTER_ID = 'test-cluster'

/** After a change, one poll may only end a pass over the schedules, and the next then begins a new pass. */
const POLLS_PER_CHANGE = 2

const nothing = (): void => undefined
const NO_PEERS: Network & Relay = {
  listen: nothing,
  setMembers: nothing,
  signMembershipProof: () => [],
  send: nothing,
  broadcast: nothing,
}
/** Whatever a node refuses reaches the test as the error of its call. */
const NO_LOG: Logger = { info: nothing, warn: nothing }

/** Makes the same checks as a real node's compiler, on the test's own thread. */
function inlineCompiler(): DefinitionCompiler {
  const checker = new DefinitionChecker()
  const attempt = <T>(work: () => T): Promise<T> => Promise.resolve().then(work)
  return {
    prepare: (query) => attempt(() => checker.prepare(query)),
    prepareProtocol: (query) => attempt(() => checker.prepareProtocol(query)),
    checkChange: (session, change) => attempt(() => checker.checkChange(session, change)),
    verify: (operation, version) => attempt(() => verifyDefinition(operation, version)),
  }
}

/** The only node of a test cluster: the real replica, machine, service and gateway, on virtual time. */
export class TestNode {
  readonly gateway: Gateway
  private readonly replica: NodeReplica
  private readonly clock: PollClock
  private pollsOwed = POLLS_PER_CHANGE
  private polledIndex = 0

  static async start(loop: EventLoop, wallClock: () => number): Promise<TestNode> {
    const time = { now: () => loop.now, soon: (task: () => void) => loop.soon(task) }
    const history = await HistoryStore.open({
      files: historyFilesInMemory(),
      cluster: CLUSTER_ID,
      settings: DEFAULT_HISTORY,
      // The store's timer only syncs and trims its files, which a test has no use for, so this clock is never fired.
      clock: new PollClock(time),
      wallClock,
      logger: NO_LOG,
    })
    const evidence = await Evidence.open(DISCARDING_EVIDENCE_FILE, 0, Math.random)
    const node = new TestNode(new PollClock(time), wallClock, evidence, history)
    loop.poll = () => node.poll()
    await loop.whenIdle()
    return node
  }

  private constructor(
    clock: PollClock,
    private readonly wallClock: () => number,
    evidence: Evidence,
    historyStore: HistoryStore | undefined,
  ) {
    const { changes, hash } = Machine.forNewCluster().store.takeChanges()
    const records = changes.flatMap(([key, value]) => (value === null ? [] : [[key, value] as [string, string]]))
    const machine = new Machine()
    machine.store.load(records)
    const replica: NodeReplica = new Replica({
      id: MEMBER.id,
      stored: bootstrapState([MEMBER], { records, hash, stamp: 0 }),
      machine,
      machineType: MACHINE_TYPE,
      // There is no other member with which to compare hashes, and a command cannot wait for a clock that stands still.
      settings: { ...DEFAULT_SETTINGS, hashIntervalMs: Infinity, gatherMs: 0 },
      clock,
      random: () => 0,
      disk: DISCARDING_DISK,
      evidence,
      network: NO_PEERS,
      logger: NO_LOG,
      onFailure(error) {
        throw error
      },
      onRemoved: nothing,
    })
    const service = new ClientService({
      cluster: CLUSTER_ID,
      replica,
      compiler: inlineCompiler(),
      relay: NO_PEERS,
      logger: NO_LOG,
      clock,
      wallClock,
      historyStore,
    })
    new WallClockReporter(replica, clock, wallClock)
    new ScheduleTicker(replica, clock, wallClock)
    this.gateway = new Gateway(service, clock, NO_LOG)
    this.replica = replica
    this.clock = clock
  }

  /** The virtual time at which the node next has something to do, or Infinity. Log time equals virtual time here. */
  get nextDue(): number {
    const { nextDue, workflows, schedules } = this.replica.machine
    const wall = this.wallClock()
    let waitMs = workflows.untilWallClockNeeded(wall)
    for (const row of schedules.table.after('')) {
      const isBlocked = row.heldBy === 'overlap' && schedules.table.blockingRunOf(row) !== undefined
      waitMs = Math.min(waitMs, nextStepAt(row, wall, isBlocked) - wall)
    }
    return Math.min(nextDue, this.clock.now() + waitMs)
  }

  /** Renews a lease as of a virtual time. Returns false if the lease has ended, or its token has been revoked. */
  renew(lease: number, at: number): boolean {
    return this.replica.machine.renewUnlogged(lease, at)
  }

  /** Has the node look for work when the loop is next idle. Call it when time has moved or a frame has passed. */
  noteChange(): void {
    this.pollsOwed = POLLS_PER_CHANGE
  }

  private poll(): boolean {
    if (this.polledIndex !== this.replica.applied) this.noteChange()
    this.polledIndex = this.replica.applied
    if (this.pollsOwed === 0) return false
    this.pollsOwed--
    this.clock.fireAll()
    return true
  }
}
