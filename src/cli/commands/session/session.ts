// `petrel session` creates, inspects and changes sessions. Its actions are in the files beside this one.
import { type Command, Option } from 'commander'
import { addVerb, once, PARAM_OPTION, positive, repeated, text } from '../../options.js'
import { apply } from './apply.js'
import { cancel, close, create, release, set } from './change.js'
import { list, show } from './view.js'
import { watch } from './watch.js'

export function defineSession(session: Command): void {
  addVerb(session, 'create <name> <file>', 'start a session of the protocol in a YAML or JSON file')
    .option(...PARAM_OPTION)
    .option('--force', 'create the session even if the bounded check finds a fault in the protocol')
    .action(create)
  addVerb(session, 'apply <name> <file>', 'create a session, or change its protocol while it is in use')
    .option(...PARAM_OPTION)
    .option('--dry-run', 'show the difference and the resulting marking, and change nothing')
    .option('--force', 'apply the protocol even if the check finds a fault in it')
    .action(apply)
  addVerb(session, 'list', 'list the sessions').action(list)
  addVerb(session, 'show <name>', 'show the params, marking, participants, holders and waiters')
    .option(
      '--limit <count>',
      'show at most this many entries of each list (default: 100, or all with --json)',
      once(positive),
    )
    .action(show)
  addVerb(session, 'watch <name>', 'print a line for each event, until the session closes').action(watch)
  addVerb(
    session,
    'set <name> [param=value...]',
    'change params of a running session or of a recipe, such as a semaphore',
  )
    .option('--reset <param>', 'reset a param to its original value; may be repeated', repeated(text))
    .option('--force', 'change the params even if that leads to a deadlock or breaks an invariant')
    .action(set)
  addVerb(session, 'close <name>', "end a session's waits and enrolments, revoke its grants, and remove it").action(
    close,
  )
  addVerb(session, 'cancel <name>', 'end a waiting request, whose caller gets REVOKED')
    .requiredOption('--waiter <id>', 'the id that "session show" gives the waiter', once(text))
    .action(cancel)
  addVerb(session, 'release <name>', 'revoke a running grant, or settle a parked one')
    .requiredOption('--fence <fence>', "the grant's fence", once(positive))
    .addOption(
      new Option('--as <outcome>', 'how the action ends').choices(['finish', 'rollback']).makeOptionMandatory(),
    )
    .action(release)
}
