// What the declarations of the commands share.
import type { Command } from 'commander'

export const JSON_OUTPUT = ['--json', 'print JSON'] as const

/** There is no flag for a token itself, since other users of a host can read a command line. */
export function withConnectOptions(command: Command): Command {
  return command
    .option(
      '--endpoints <list>',
      'host:port of any nodes, comma-separated (default: PETREL_ENDPOINTS, or the ports of "up")',
    )
    .option('--token-file <file>', 'a file with the token (default: PETREL_TOKEN, or PETREL_TOKEN_FILE)')
    .option('--ca <file>', 'use TLS, and trust this authority (default: PETREL_CA)')
    .option('--tls', "use TLS, and trust the system's authorities (default: PETREL_TLS=1)")
}

export function addClientCommand(parent: Command, usage: string, description: string): Command {
  return withConnectOptions(parent.command(usage).description(description)).option(...JSON_OUTPUT)
}

/** Each verb loads its modules when it runs, so that it pays for no other's. */
export function lazyAction<Args extends unknown[]>(
  load: () => Promise<(...args: Args) => Promise<void>>,
): (...args: Args) => Promise<void> {
  return async (...args) => (await load())(...args)
}
