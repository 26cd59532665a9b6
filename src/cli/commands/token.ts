import type { Scope } from '../../api/admin.js'
import { quote } from '../../api/errors.js'
import { withClient } from '../cluster-access.js'
import type { ClientFlags } from '../options.js'
import { report, table } from '../output.js'

type CreateFlags = ClientFlags & { admin?: boolean; readOnly?: boolean; prefix?: string[]; role?: string[] }

export async function create(name: string, flags: CreateFlags): Promise<void> {
  const { admin, readOnly, prefix: prefixes, role: roles } = flags
  const scope: Scope = admin
    ? { kind: 'admin' }
    : readOnly
      ? { kind: 'read', prefixes }
      : { kind: 'client', prefixes, roles }
  // The secret alone, so that it can be sent to a file.
  report(await withClient(flags, (client) => client.admin.createToken(name, scope)), flags.json, ({ secret }) => [
    secret,
  ])
}

export async function list(flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.admin.listTokens()), flags.json, (tokens) =>
    table(
      ['NAME', 'ID', 'MAY'],
      tokens.map(({ name, id, scope }) => [name, id, describe(scope)]),
    ),
  )
}

export async function revoke(nameOrId: string, flags: ClientFlags): Promise<void> {
  await withClient(flags, (client) => client.admin.revokeToken(nameOrId))
  report({ revoked: nameOrId }, flags.json, () => [`${nameOrId} is revoked`])
}

function describe(scope: Scope): string {
  if (scope.kind === 'admin') return 'do everything'
  if (scope.kind === 'node') return `replace the member ${scope.node}`
  const names = scope.prefixes ? `names that begin with ${scope.prefixes.map(quote).join(' or ')}` : 'any name'
  if (scope.kind === 'read') return `read ${names}`
  return `use ${names}${scope.roles ? `, in the role ${scope.roles.map(quote).join(' or ')}` : ''}`
}
