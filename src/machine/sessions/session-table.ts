import { PetrelError, quote } from '../../api/errors.js'
import type { Params } from '../../api/protocol.js'
import type { Recipe } from '../../api/recipes.js'
import type { SessionEvent } from '../../api/pictures.js'
import { assertDefined } from '../../base/assert.js'
import { compareText, isEmpty } from '../../base/collections.js'
import { ShardedMap } from '../../base/sharded-map.js'
import { SortedList } from '../../base/sorted-list.js'
import { tokensIn } from '../../petri/net.js'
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
import type { Request, SessionRow } from './rows.js'
import { Session } from './session.js'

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
      (row) => this.track(new Session(row, this.protocols.compile(row.source, row.overrides))),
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
    return sessions.length === 1 ? sessions : [...new Set(sessions)]
  }

  /** Creates a session from a user's protocol. Creating it again with the same definition does nothing. */
  create(name: string, definition: string): void {
    const reserved = RESERVED_PREFIXES.find((prefix) => name.startsWith(prefix))
    // Cluster version 1 has no rates, and so allows their prefix. A session that it has named in this way stays usable.
    const isAllowed = reserved === 'rate/' && (this.settings.version < 2 || this.isCreated(name))
    if (reserved && !isAllowed)
      throw new PetrelError('INVALID', `session names that begin with "${reserved}" are kept for recipes`)
    const digest = digestOf(definition)
    const existing = this.sessions.get(name)?.row
    if (existing) {
      if (!existing.closing && 'digest' in existing.source && existing.source.digest === digest) return
      const obstacle = existing.closing
        ? 'is closing, and goes when its revoked grants have ended'
        : 'already exists with another protocol or other params'
      throw new PetrelError('INVALID', `the session ${quote(name)} ${obstacle}`)
    }
    this.checkRoom()
    this.protocols.add(digest, definition)
    this.add(name, { digest })
    this.reportRedefined(name)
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
  replaceProtocol(session: Session, after: CompiledProtocol): void {
    const { row, protocol: before } = session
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
    return changed.length > 1 ? changed.sort(byName) : changed
  }

  /**
   * Reports a change to the feed, and deletes the session if it is idle and is either closing or a recipe's session
   * without overrides and without tokens on their way back. The scheduler calls this at least once for each changed session, after it has finished granting.
   */
  finishChange(session: Session): void {
    const { row, name } = session
    const goesWhenIdle = row.closing || ('recipe' in row.source && isEmpty(row.overrides) && sliceCount(row) === 0)
    if (goesWhenIdle && !session.inUse && !this.isBeingClosed(name) && this.sessions.delete(name)) {
      this.sorted.delete(session)
      this.table.delete(row)
      this.protocols.count(row.source, -1)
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
