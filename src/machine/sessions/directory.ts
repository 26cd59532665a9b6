import { hash } from 'node:crypto'
import { messageOf, present } from '../../base/assert.js'
import { compareText } from '../../base/collections.js'
import type { CompiledProtocol } from '../../spec/compile.js'
import { compileDefinition } from '../../spec/definition.js'
import { type Recipe, RECIPES, RESERVED_PREFIXES } from '../../spec/recipes.js'
import { PetrelError, quote } from '../../wire/errors.js'
import type { Store, Table } from '../store.js'
import type { ProtocolRow, SessionRow } from './rows.js'
import { Session } from './session.js'

/** All sessions by name, and the protocols that they share. */
export class Directory {
  private readonly protocolTable: Table<ProtocolRow>
  private readonly sessionTable: Table<SessionRow>
  private readonly protocols = new Map<string, CompiledProtocol>()
  private readonly sessions = new Map<string, Session>()
  private readonly changed = new Set<Session>()

  constructor(store: Store) {
    this.protocolTable = store.table('protocol', ({ digest }) => digest)
    this.sessionTable = store.table('session', ({ name }) => name)
    for (const { digest, definition } of this.protocolTable.takeRestored()) {
      this.protocols.set(digest, compileLogged(definition))
    }
    for (const row of this.sessionTable.takeRestored()) {
      this.sessions.set(row.name, new Session(row, this.protocolOf(row.source)))
    }
  }

  all(): Session[] {
    return [...this.sessions.values()].sort(byName)
  }

  find(name: string): Session {
    const session = this.sessions.get(name)
    if (!session) throw new PetrelError('NOT_FOUND', `there is no session named ${quote(name)}`)
    return session
  }

  create(name: string, definition: string): void {
    const reserved = RESERVED_PREFIXES.find((prefix) => name.startsWith(prefix))
    if (reserved) throw new PetrelError('INVALID', `session names that begin with "${reserved}" are kept for recipes`)
    const digest = hash('sha256', definition, 'base64url')
    const existing = this.sessions.get(name)?.row.source
    if (existing) {
      if ('digest' in existing && existing.digest === digest) return
      throw new PetrelError(
        'INVALID',
        `the session ${quote(name)} already exists with another protocol or other params`,
      )
    }
    if (!this.protocols.has(digest)) {
      this.protocols.set(digest, compileLogged(definition))
      this.protocolTable.save({ digest, definition })
    }
    this.add(name, { digest })
  }

  recipeSession(recipe: Recipe, name: string): Session {
    const sessionName = `${recipe}/${name}`
    return this.sessions.get(sessionName) ?? this.add(sessionName, { recipe })
  }

  /** Notes that a session's marking or queues have changed, so that it is saved and its waiters are looked at. */
  touch(session: Session): void {
    this.sessionTable.save(session.row)
    this.changed.add(session)
  }

  /** Calls `settle` for each changed session, in the same order on every replica, and drops idle recipes. */
  settleChanged(settle: (session: Session) => void): void {
    if (this.changed.size === 0) return
    for (const session of [...this.changed].sort(byName)) {
      settle(session)
      if (session.idle && 'recipe' in session.row.source) {
        this.sessions.delete(session.row.name)
        this.sessionTable.delete(session.row)
      }
    }
    this.changed.clear()
  }

  private add(name: string, source: SessionRow['source']): Session {
    const protocol = this.protocolOf(source)
    const started = [...protocol.roles.values()].every(({ min }) => min === 0)
    const session = new Session({ name, source, marking: [...protocol.net.initial], started }, protocol)
    this.sessions.set(name, session)
    this.touch(session)
    return session
  }

  private protocolOf(source: SessionRow['source']): CompiledProtocol {
    return 'recipe' in source
      ? RECIPES[source.recipe].protocol
      : present(this.protocols.get(source.digest), "the session's protocol")
  }
}

/** The node that logged it could compile it, so a refusal here would leave this replica different from that one. */
function compileLogged(definition: string): CompiledProtocol {
  try {
    return compileDefinition(definition)
  } catch (cause) {
    throw new Error(`the log holds a protocol that this version cannot run: ${messageOf(cause)}`, { cause })
  }
}

function byName(a: Session, b: Session): number {
  return compareText(a.row.name, b.row.name)
}
