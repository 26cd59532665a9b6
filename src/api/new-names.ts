// Refuses to create anything under a name that an HTTP client could never put in a URL. The machine itself accepts such
// names, because stored data and old logs may have them.
import type { CallOperation } from './calls.js'
import type { Operation } from './commands.js'
import { PetrelError, quote } from './errors.js'
import type { QueryResults, Query } from './frames.js'
import type { Protocol } from './protocol.js'
import type { Workflow } from './workflow.js'

type Ask = <Q extends Query>(query: Q) => Promise<QueryResults[Q['type']]>

/** A name that an operation would create. If the name is new, `isStored` gives false or rejects with NOT_FOUND. */
interface NewName {
  kind: string
  name: string
  isStored?: (ask: Ask) => Promise<boolean>
}

const LONE_SURROGATE = /\p{Surrogate}/u
/** Only a definition that matches this can hold a bad name, so no other needs to be parsed. */
const SUSPECT_JSON = /"\.\.?"|\\ud[89a-f]/i

function problemWith(name: string): string | undefined {
  if (name === '.' || name === '..') return 'HTTP clients remove "." and ".." from the path of a URL'
  if (LONE_SURROGATE.test(name)) return 'it holds half of a UTF-16 surrogate pair, which a URL cannot encode'
  return undefined
}

const isBad = ({ name }: NewName): boolean => problemWith(name) !== undefined

const named =
  (kind: string, isStored?: NewName['isStored']) =>
  (name: string): NewName => ({ kind, name, isStored })

const exists =
  (type: 'session' | 'group' | 'run', name: string): NewName['isStored'] =>
  (ask) =>
    ask({ type: 'page', of: type === 'run' ? { type, id: name } : { type, name }, section: 'head' }).then(() => true)

const session = (name: string): NewName => ({ kind: 'a session', name, isStored: exists('session', name) })

function namesInProtocol(definition: string, isStored: NewName['isStored']): NewName[] {
  if (!SUSPECT_JSON.test(definition)) return []
  const { channels = {}, roles = {} } = JSON.parse(definition) as Protocol
  return [
    ...Object.keys(channels).map(named('a channel', isStored)),
    ...Object.keys(roles).map(named('a role', isStored)),
  ]
}

/** A new protocol may keep the names that the session's present one has. */
function namesInUpdate(sessionName: string, definition: string): NewName[] {
  return namesInProtocol(definition, undefined).map(({ kind, name }) => ({
    kind,
    name,
    async isStored(ask) {
      const present = JSON.stringify((await ask({ type: 'session', name: sessionName })).definition)
      return namesInProtocol(present, undefined).some((old) => old.kind === kind && old.name === name)
    },
  }))
}

function namesInWorkflow({ workflow, tasks }: Workflow): NewName[] {
  const roles = Object.values(tasks).flatMap(({ user }) => user ?? [])
  return [named('a workflow')(workflow), ...Object.keys(tasks).map(named('a task')), ...roles.map(named('a role'))]
}

/** A new version of a workflow may keep the names that its latest version has. */
function namesInDeployment(definition: string): NewName[] {
  if (!SUSPECT_JSON.test(definition)) return []
  const deployed = JSON.parse(definition) as Workflow
  return namesInWorkflow(deployed).map(({ kind, name }) => ({
    kind,
    name,
    async isStored(ask) {
      const latest = await ask({ type: 'workflow', name: deployed.workflow })
      return namesInWorkflow(latest.definition).some((old) => old.kind === kind && old.name === name)
    },
  }))
}

function namesIn(operation: Operation | CallOperation): NewName[] {
  switch (operation.type) {
    case 'create': {
      const created = session(operation.session)
      return [created, ...namesInProtocol(operation.definition, created.isStored)]
    }
    case 'update-session':
      return [session(operation.session), ...namesInUpdate(operation.session, operation.definition)]
    case 'request':
      // A lock named ".." is in the session "lock/..", whose slash is percent-encoded, so that name is fine.
      return operation.targets.flatMap((target) =>
        'recipe' in target ? session(`${target.recipe}/${target.name}`) : [],
      )
    case 'set':
      return [session(operation.session)]
    case 'enroll':
      return [named('a participant')(operation.name)]
    case 'create-group': {
      const { name, topics } = operation.settings
      const isStored = exists('group', name)
      return [named('a group', isStored)(name), ...topics.map(named('a topic', isStored))]
    }
    case 'deploy':
      return namesInDeployment(operation.definition)
    case 'start-run':
      return [named('a run', exists('run', operation.id))(operation.id)]
    case 'create-token':
      return [named('a token')(operation.name)]
    default:
      return []
  }
}

/**
 * Rejects with INVALID if the operation would create a name that a URL cannot hold. Programs repeat their creating
 * calls at each start, so a name that is already stored passes. Returns undefined when there is nothing to wait for.
 */
export function checkNewNames(operation: Operation | CallOperation, ask: Ask): Promise<void> | undefined {
  const bad = namesIn(operation).filter(isBad)
  return bad.length > 0 ? refuseUnlessStored(bad, ask) : undefined
}

async function refuseUnlessStored(names: NewName[], ask: Ask): Promise<void> {
  for (const { kind, name, isStored } of names) {
    if (await isStored?.(ask).catch(falseIfNotFound)) continue
    throw new PetrelError('INVALID', `${kind} cannot be named ${quote(name)}: ${problemWith(name)}`)
  }
}

function falseIfNotFound(error: unknown): false {
  if (error instanceof PetrelError && error.code === 'NOT_FOUND') return false
  throw error
}
