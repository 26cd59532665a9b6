// The commands for channels and groups.
import type { Command } from 'commander'
import { once, positive, repeated, text } from '../options.js'
import { lazyAction, addClientCommand } from './shared.js'

export function addMessagingCommands(program: Command): void {
  addChannel(program.command('channel').description("inspect, change and use a session's channels"))
  addGroup(program.command('group').description('create and look after resiliency groups'))
}

const withSendOptions = (command: Command): Command =>
  command
    .option('--file <file>', 'send this file as bytes')
    .option('--timeout <duration>', 'how long to wait for room (default: no limit)')
    .addHelpText('after', '\nThe body is JSON. Without one, each line of stdin is a message in JSON.')

const withEnrolOptions = (command: Command): Command =>
  command
    .option('--role <role>', 'the role to enrol in (default: the one that the channel names)', once(text))
    .option('--name <name>', 'the name to enrol under (default: the host and the process id)', once(text))

function addChannel(channel: Command): void {
  addClientCommand(channel, 'list <session>', 'list its channels, with their qualities').action(
    lazyAction(async () => (await import('../commands/channel.js')).list),
  )
  addClientCommand(
    channel,
    'show <session> <channel>',
    'show the qualities, and how far behind each receiver is',
  ).action(lazyAction(async () => (await import('../commands/channel.js')).show))
  addClientCommand(channel, 'set <session> <channel> [key=value...]', 'change qualities mid-stream')
    .option('--reset <key>', "give a quality the protocol's value back; may be repeated", repeated(text))
    .action(lazyAction(async () => (await import('../commands/channel.js')).set))
  withSendOptions(
    withEnrolOptions(addClientCommand(channel, 'send <session> <channel> [body]', 'enrol, send, and leave')),
  )
    .option('--to <name>', 'a role or a participant; may be repeated', repeated(text))
    .action(lazyAction(async () => (await import('../commands/channel-traffic.js')).send))
  withEnrolOptions(addClientCommand(channel, 'receive <session> <channel>', 'enrol, and print a line for each message'))
    .option('--count <count>', 'leave after this many', once(positive))
    .action(lazyAction(async () => (await import('../commands/channel-traffic.js')).receive))
}

function addGroup(group: Command): void {
  addClientCommand(group, 'create <file>', 'create the group that a YAML or JSON file declares')
    .option('--update', 'replace the settings of a group that exists with others')
    .action(lazyAction(async () => (await import('../commands/group.js')).create))
  addClientCommand(group, 'list', 'list the groups').action(
    lazyAction(async () => (await import('../commands/group.js')).list),
  )
  addClientCommand(group, 'show <name>', 'show the instances, the states and the counts').action(
    lazyAction(async () => (await import('../commands/group.js')).show),
  )
  addClientCommand(group, 'delete <name>', 'delete a group with its states')
    .option('--force', 'even if it has messages or instances')
    .action(lazyAction(async () => (await import('../commands/group.js')).remove))
  withSendOptions(addClientCommand(group, 'publish <topic> [body]', 'publish to every group that the topic matches'))
    .option('--optional', 'succeed, and drop the message, if no group matches')
    .action(lazyAction(async () => (await import('../commands/group.js')).publish))
  addClientCommand(
    group,
    'parked <name>',
    'list the messages that failed, or were emitted and matched no group, with the causes',
  )
    .option('--after <id>', 'only those with higher ids', once(positive))
    .option('--limit <count>', 'at most this many (default: 1000)', once(positive))
    .action(lazyAction(async () => (await import('../commands/group.js')).parked))
  for (const [verb, description] of [
    ['resend', 'put parked messages at the end of the backlog'],
    ['discard', 'delete parked messages'],
  ] as const) {
    addClientCommand(group, `${verb} <name>`, description)
      .argument('[ids...]', 'their ids', repeated(positive))
      .option('--all', 'all that are parked')
      .action(lazyAction(async () => (await import('../commands/group.js')).unparker(verb)))
  }
}
