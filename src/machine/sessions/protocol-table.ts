import { hash } from 'node:crypto'
import type { Params } from '../../api/protocol.js'
import { messageOf, assertDefined } from '../../base/assert.js'
import { isEmpty, sortedObject } from '../../base/collections.js'
import type { CompiledProtocol } from '../../spec/compile.js'
import { compileDefinition, compileWithParams } from '../../spec/definition.js'
import { RECIPES } from '../../spec/recipes.js'
import type { WorkLimit } from '../core/work-limit.js'
import { PROTOCOL_SIZING } from '../memory/session-sizes.js'
import type { Store, Table } from '../store.js'
import type { ProtocolRow, SessionRow } from './rows.js'

/** The most compiled recipes that are cached for the next session with the same params. */
const RECENT_VARIANTS = 256

interface Stored {
  row: ProtocolRow
  protocol: CompiledProtocol
  /** The number of sessions that use the definition. */
  sessions: number
}

export const digestOf = (definition: string): string => hash('sha256', definition, 'base64url')

const inOrder = (params: Params): Params => sortedObject(Object.entries(params))

/** Stores users' protocol definitions by their digest, so that sessions share one copy and one compiled net. */
export class ProtocolTable {
  private readonly table: Table<ProtocolRow>
  private readonly stored = new Map<string, Stored>()
  /** A cache of compiled recipes, by the recipe's name and params. */
  private readonly variants = new Map<string, CompiledProtocol>()

  constructor(
    store: Store,
    private readonly work: WorkLimit,
  ) {
    this.table = store.table<ProtocolRow>(
      'protocol',
      ({ digest }) => digest,
      (row) => this.keep(row, compileOrStop(row.definition)),
      PROTOCOL_SIZING,
    )
  }

  has(digest: string): boolean {
    return this.stored.has(digest)
  }

  add(digest: string, definition: string, protocol = this.compileLogged(digest, definition)): void {
    if (!this.stored.has(digest)) this.table.save(this.keep({ digest, definition }, protocol))
  }

  /** Returns the compiled form of a definition in the log, without storing it. */
  compileLogged(digest: string, definition: string): CompiledProtocol {
    const stored = this.stored.get(digest)
    if (stored) return stored.protocol
    this.work.spendOnCompiling(definition)
    return compileOrStop(definition)
  }

  /** Changes the number of sessions that use a definition, and deletes the definition with its last session. */
  count(source: SessionRow['source'], change: 1 | -1): void {
    if ('recipe' in source) return
    const stored = this.storedOf(source)
    stored.sessions += change
    if (stored.sessions > 0) return
    this.stored.delete(source.digest)
    this.table.delete(stored.row)
  }

  /**
   * Returns the compiled protocol with the overrides applied. Throws INVALID if they do not fit the protocol's params.
   */
  compile(source: SessionRow['source'], overrides: Params): CompiledProtocol {
    if ('digest' in source) {
      const { row, protocol } = this.storedOf(source)
      if (!isEmpty(overrides)) this.work.spendOnCompiling(row.definition)
      // A user's compiled protocol can take megabytes, so a variant is not cached and lives only as long as its
      // session.
      return isEmpty(overrides) ? protocol : compileWithParams(protocol.definition, inOrder(overrides))
    }
    const params =
      isEmpty(overrides) && !source.quota ? source.params : { ...source.params, ...source.quota, ...overrides }
    const key = isEmpty(params) ? source.recipe : source.recipe + JSON.stringify(params)
    let variant = this.variants.get(key)
    if (variant) return variant
    variant = compileWithParams(RECIPES[source.recipe], inOrder(params))
    if (this.variants.size === RECENT_VARIANTS) this.variants.clear()
    this.variants.set(key, variant)
    return variant
  }

  private storedOf({ digest }: { digest: string }): Stored {
    return assertDefined(this.stored.get(digest), "the session's protocol")
  }

  private keep(row: ProtocolRow, protocol: CompiledProtocol): ProtocolRow {
    this.stored.set(row.digest, { row, protocol, sessions: 0 })
    return row
  }
}

/**
 * The node that logged a definition could compile it, so refusing the operation here would make this replica differ from
 * that node. A failure therefore stops the replica.
 */
function compileOrStop(definition: string): CompiledProtocol {
  try {
    return compileDefinition(definition)
  } catch (cause) {
    throw new Error(`the log holds a protocol that this version cannot run: ${messageOf(cause)}`, { cause })
  }
}
