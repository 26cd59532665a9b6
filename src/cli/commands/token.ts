// `petrel token` creates, lists and revokes access tokens.
import { type Command, Option } from 'commander'
import type { Scope } from '../../api/admin.js'
import { quote } from '../../api/errors.js'
import { withClient } from '../cluster-access.js'
import { addVerb, type ClientFlags, repeated, text } from '../options.js'
import { report, table } from '../output.js'

type CreateFlags = ClientFlags & { admin?: boolean; readOnly?: boolean; prefix?: string[]; role?: string[] }

export function defineToken(token: Command): void {
  addVerb(
    token,
    'create <name>',
    'create a token and print its secret; by default it may use any name, but not administer',
  )
    .addOption(new Option('--admin', 'the token may do everything').conflicts(['readOnly', 'prefix', 'role']))
    .addOption(new Option('--read-only', 'the token may only read').conflicts('role'))
    .option('--prefix <text>', 'the token may use only names that begin with this; may be repeated', repeated(text))
    .option('--role <role>', 'the token may enrol only in this role; may be repeated', repeated(text))
    .action(create)
  addVerb(token, 'list', 'list the tokens').action(list)
  addVerb(token, 'revoke <name>', 'revoke every token with this name, or the one with this id').action(revoke)
}

async function create(name: string, flags: CreateFlags): Promise<void> {
  const { admin, readOnly, prefix: prefixes, role: roles } = flags
  const scope: Scope = admin
    ? { kind: 'admin' }
    : readOnly
      ? { kind: 'read', prefixes }
      : { kind: 'client', prefixes, roles }
  // Only the secret is printed, so that the output can be redirected to a token file.
  report(await withClient(flags, (client) => client.admin.createToken(name, scope)), flags.json, ({ secret }) => [
    secret,
  ])
}

async function list(flags: ClientFlags): Promise<void> {
  report(await withClient(flags, (client) => client.admin.listTokens()), flags.json, (tokens) =>
    table(
      ['NAME', 'ID', 'MAY'],
      tokens.map(({ name, id, scope }) => [name, id, describe(scope)]),
    ),
  )
}

async function revoke(nameOrId: string, flags: ClientFlags): Promise<void> {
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
