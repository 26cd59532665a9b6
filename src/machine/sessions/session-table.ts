import { PetrelError, quote } from '../../api/errors.js'
import type { Params } from '../../api/protocol.js'
import type { Recipe } from '../../api/recipes.js'
import type { SessionEvent } from '../../api/pictures.js'
import { assertDefined } from '../../base/assert.js'
import { compareText, isEmpty } from '../../base/collections.js'
import { ShardedMap } from '../../base/sharded-map.js'
import { SortedList } from '../../base/sorted-list.js'
import { tokensIn } from '../../petri/net.js'
import { withReturningPlaces } from '../../spec/carry-over.js'
import type { CompiledProtocol } from '../../spec/compile.js'
import { RESERVED_PREFIXES } from '../../spec/recipes.js'
import type { ChangeFeed } from '../change-feed.js'
import type { Calendar } from '../core/calendar.js'
import type { Settings } from '../core/settings.js'
import type { WorkLimit } from '../core/work-limit.js'
import { sessionSizing } from '../memory/session-sizes.js'
import type { Store, Table } from '../store.js'
import { digestOf, ProtocolTable } from './protocol-table.js'
import { QuotaTable } from './quota-table.js'
import { ReturnTimers } from './return-timers.js'
import { sliceCount } from './returns.js'
import type { EarlierRules, Request, SessionRow } from './rows.js'
import { Session } from './session.js'
import type { UpdatePlan } from './updates/plan.js'

const SESSIONS_PER_RESTORE_STEP = 4096

/** Holds all sessions by name. It creates and deletes them, and lists the changed ones for the scheduler. */
export class SessionTable {
  readonly protocols: ProtocolTable
  readonly quotaTable: QuotaTable
  /** All sessions in order of name, for paged reads. */
  readonly sorted = new SortedList<Session>(byName)
  readonly feed: ChangeFeed
  readonly returnTimers: ReturnTimers
  /** The log time of the latest entry. It is undefined until the first entry after a restore. */
  now: number | undefined
  /**
   * Tells whether the cleanup that closes a session is unfinished. The session is not deleted until that has finished.
   */
  isBeingClosed: (name: string) => boolean = () => false
  private readonly table: Table<SessionRow>
  private readonly sessions = new ShardedMap<string, Session>()
  private changed: Session[] = []

  constructor(
    store: Store,
    private readonly settings: Settings,
    work: WorkLimit,
    readonly calendar: Calendar,
  ) {
    this.feed = store.feed
    this.returnTimers = new ReturnTimers(work, (session) => this.markChanged(session))
    this.protocols = new ProtocolTable(store, work)
    this.quotaTable = new QuotaTable(store)
    this.table = store.table<SessionRow>(
      'session',
      ({ name }) => name,
      (row) => this.restore(row),
      sessionSizing(this),
    )
  }

  /** The log time of the entry that is being applied. */
  get entryTime(): number {
    return assertDefined(this.now, 'the time of the entry')
  }

  all(): Session[] {
    return [...this.sorted]
  }

  get size(): number {
    return this.sessions.size
  }

  get hasChanged(): boolean {
    return this.changed.length > 0
  }

  get(name: string): Session | undefined {
    return this.sessions.get(name)
  }

  find(name: string): Session {
    const session = this.sessions.get(name)
    if (!session) throw new PetrelError('NOT_FOUND', `there is no session named ${quote(name)}`)
    return session
  }

  /** Finds a session for an operation that begins something new in it, which a closing session refuses. */
  findOpen(name: string): Session {
    const session = this.find(name)
    if (session.row.closing) throw new PetrelError('NOT_FOUND', `the session ${quote(name)} has been closed`)
    return session
  }

  sessionsOf({ parts }: Request): Session[] {
    const sessions = parts.map(({ session }) => this.find(session))
    const areDistinct = sessions.length === 1 || (sessions.length === 2 && sessions[0] !== sessions[1])
    return areDistinct ? sessions : [...new Set(sessions)]
  }

  /** Creates a session from a user's protocol. Creating it again with the same definition does nothing. */
  create(name: string, definition: string): void {
    this.checkNotReserved(name)
    const digest = digestOf(definition)
    const existing = this.sessions.get(name)?.row
    if (existing) {
      if (!existing.closing && 'digest' in existing.source && existing.source.digest === digest) return
      const advice =
        this.settings.version >= 2 ? '; to change it, run "petrel session apply" or call updateSession' : ''
      const obstacle = existing.closing
        ? 'is closing, and goes when its revoked grants have ended'
        : `already exists with another protocol or other params${advice}`
      throw new PetrelError('INVALID', `the session ${quote(name)} ${obstacle}`)
    }
    this.checkRoom()
    this.protocols.add(digest, definition)
    this.add(name, { digest })
    this.reportRedefined(name)
  }

  checkNotReserved(name: string): void {
    const reserved = RESERVED_PREFIXES.find((prefix) => name.startsWith(prefix))
    // Cluster version 1 has no rates, and so allows their prefix. A session that it has named in this way stays usable.
    const isAllowed = reserved === 'rate/' && (this.settings.version < 2 || this.isCreated(name))
    if (reserved && !isAllowed)
      throw new PetrelError('INVALID', `session names that begin with "${reserved}" are kept for recipes`)
  }

  /**
   * Replaces a session's protocol with the stored one that has this digest. Its waiters, which all arrived by
   * `lastArrival`, stay queued under the old protocol, and the caller must have them moved.
   */
  update(session: Session, digest: string, plan: UpdatePlan, lastArrival: number): void {
    const { row, edition } = session
    const { source, overrides } = row
    if (session.waiterCount > 0) {
      row.earlierProtocols = [
        ...(row.earlierProtocols ?? []),
        { source, overrides, edition, movedThrough: 0, lastArrival },
      ]
      session.earlierProtocols = new Map(session.earlierProtocols).set(edition, session.protocol)
      this.protocols.count(source, 1)
    }
    row.source = { digest }
    this.protocols.count(row.source, 1)
    this.protocols.count(source, -1)
    row.edition = edition + 1
    row.overrides = plan.overrides
    row.marking = plan.marking
    const { protocol, earlierRules } = plan
    session.protocol = protocol
    row.started ||= [...protocol.roles.values()].every(({ place, min }) => tokensIn(row.marking, place) >= min)
    row.rounds = row.rounds.filter(({ action }) => protocol.actions.get(action)?.roundRobin)
    this.returnTimers.delete(session)
    if (protocol.returns.size > 0) row.returns = plan.returns
    else delete row.returns
    if (plan.extraReturns.length > 0) row.extraReturns = plan.extraReturns
    else delete row.extraReturns
    for (const { action, lastFence } of earlierRules.slice(row.earlierRules?.length ?? 0)) {
      for (const holders of session.holdersOf(action)) holders.countEarlier(lastFence, holders.currentCount)
    }
    this.setEarlierRules(session, earlierRules)
    this.reportRedefined(session.name)
    this.markChanged(session)
  }

  /** Records that the waiters up to this arrival number are queued under the session's present protocol. */
  noteMoved(session: Session, arrival: number): void {
    for (const earlier of session.row.earlierProtocols ?? [])
      earlier.movedThrough = Math.max(earlier.movedThrough, arrival)
    this.markChanged(session)
  }

  /** Lets a session grant again after an update. No waiter may still be queued under an earlier protocol. */
  dropEarlierProtocols(session: Session): void {
    for (const { source } of session.row.earlierProtocols ?? []) this.protocols.count(source, -1)
    delete session.row.earlierProtocols
    session.earlierProtocols = undefined
    this.markChanged(session)
  }

  /** Sets the timers of delayed tokens after a restore. They depend on the waiters, which must be indexed already. */
  *restoreTimers(): Generator<undefined, undefined> {
    for (const [at, session] of this.all().entries()) {
      if (session.row.returns) this.returnTimers.update(session)
      if ((at + 1) % SESSIONS_PER_RESTORE_STEP === 0) yield
    }
  }

  reportRedefined(name: string): void {
    this.feed.sessionRedefined(name)
  }

  /** Creates the session of a recipe. If nothing comes to use the session, `finishChange` deletes it again. */
  addRecipe(name: string, recipe: Recipe, params: Params): Session {
    this.checkRoom()
    const quota = this.quotaTable.paramsFor(name, recipe)
    return this.add(name, quota ? { recipe, params, quota } : { recipe, params })
  }

  /**
   * Gives a session the same protocol with other params. Each place changes by as much as its initial count does, so a
   * place can become negative.
   */
  replaceProtocol(session: Session, declared: CompiledProtocol): void {
    const { row, protocol: before } = session
    const after = withReturningPlaces(declared, row.extraReturns ?? [])
    session.protocol = after
    row.marking = row.marking.map(
      (tokens, place) => tokens + tokensIn(after.net.initial, place) - tokensIn(before.net.initial, place),
    )
    this.markChanged(session)
  }

  /**
   * Notes that a session's marking or queues have changed, so that its row is saved and the scheduler examines its
   * waiters.
   */
  markChanged(session: Session): void {
    if (session.isMarkedChanged) return
    session.isMarkedChanged = true
    this.table.save(session.row)
    this.changed.push(session)
  }

  /**
   * Returns the changed sessions and clears the list. They are sorted by name, so every replica handles them in one
   * order.
   */
  takeChanged(): Session[] {
    const { changed } = this
    this.changed = []
    for (const session of changed) session.isMarkedChanged = false
    if (changed.length > 2) return changed.sort(byName)
    // `sort` allocates a large work area however short the list is, and most operations change one session or two.
    const [first, second] = changed
    return first && second && byName(first, second) > 0 ? changed.reverse() : changed
  }

  /**
   * Reports a change to the feed, and deletes the session if it is idle and is either closing or a recipe's session
   * without overrides and without tokens on their way back. The scheduler calls this at least once for each changed session, after it has finished granting.
   */
  finishChange(session: Session): void {
    const { row, name } = session
    if (session.mayHaveUnusedRules) this.dropUnusedRules(session)
    const goesWhenIdle = row.closing || ('recipe' in row.source && isEmpty(row.overrides) && sliceCount(row) === 0)
    if (goesWhenIdle && !session.inUse && !this.isBeingClosed(name) && this.sessions.delete(name)) {
      this.sorted.delete(session)
      this.table.delete(row)
      for (const { source } of [row, ...(row.earlierProtocols ?? [])]) this.protocols.count(source, -1)
      if (row.closing) this.report(session, () => ({ type: 'closed' }))
    }
    if (row.returns && this.get(name) === session) this.returnTimers.update(session)
    else if (row.returns) this.returnTimers.delete(session)
    this.report(session)
  }

  /** Passes an event to the change feed. The event is built only if somebody watches the session. */
  report({ name }: Session, event?: () => SessionEvent): void {
    if (this.feed.watchesSession(name)) this.feed.sessionChanged(name, event?.())
  }

  private dropUnusedRules(session: Session): void {
    session.mayHaveUnusedRules = false
    const all = session.row.earlierRules ?? []
    const used = all.filter((rules) => session.uses(rules))
    if (used.length === all.length) return
    this.setEarlierRules(session, used)
    this.table.save(session.row)
  }

  private setEarlierRules(session: Session, rules: EarlierRules[]): void {
    if (rules.length > 0) session.row.earlierRules = rules
    else delete session.row.earlierRules
    session.compileEarlierRules()
  }

  private restore(row: SessionRow): void {
    const declared = this.protocols.compile(row.source, row.overrides)
    const session = this.track(new Session(row, withReturningPlaces(declared, row.extraReturns ?? [])))
    for (const { source, overrides, edition } of row.earlierProtocols ?? []) {
      session.earlierProtocols = new Map(session.earlierProtocols).set(
        edition,
        this.protocols.compile(source, overrides),
      )
      this.protocols.count(source, 1)
    }
  }

  private isCreated(name: string): boolean {
    return 'digest' in (this.get(name)?.row.source ?? {})
  }

  private checkRoom(): void {
    const { sessions } = this.settings.limits
    if (this.size >= sessions) throw new PetrelError('LIMIT', `the cluster has its ${sessions} sessions in use`)
  }

  private add(name: string, source: SessionRow['source']): Session {
    const protocol = this.protocols.compile(source, {})
    const started = protocol.roles.size === 0 || [...protocol.roles.values()].every(({ min }) => min === 0)
    const row: SessionRow = {
      name,
      source,
      overrides: {},
      marking: protocol.net.initial.slice(),
      started,
      closing: false,
      rounds: [],
    }
    if (protocol.returns.size > 0)
      row.returns = Object.fromEntries([...protocol.returns.keys()].map((place) => [place, []]))
    const session = this.track(new Session(row, protocol))
    this.markChanged(session)
    return session
  }

  private track(session: Session): Session {
    this.sessions.set(session.name, session)
    this.sorted.add(session)
    this.protocols.count(session.row.source, 1)
    return session
  }
}

export function byName(a: Session, b: Session): number {
  return compareText(a.name, b.name)
}
