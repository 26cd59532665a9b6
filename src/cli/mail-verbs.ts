// The commands for channels and groups.
import type { Command } from 'commander'
import { once, positive, repeated, text } from './options.js'
import { lazily, reporting } from './verbs.js'

export function addMailVerbs(program: Command): void {
  addChannel(program.command('channel').description("inspect, change and use a session's channels"))
  addGroup(program.command('group').description('create and look after resiliency groups'))
}

const posting = (command: Command): Command =>
  command
    .option('--file <file>', 'send this file as bytes')
    .option('--timeout <duration>', 'how long to wait for room (default: no limit)')
    .addHelpText('after', '\nThe body is JSON. Without one, each line of stdin is a message in JSON.')

const enrolling = (command: Command): Command =>
  command
    .option('--role <role>', 'the role to enrol in (default: the one that the channel names)', once(text))
    .option('--name <name>', 'the name to enrol under (default: the host and the process id)', once(text))

function addChannel(channel: Command): void {
  reporting(channel, 'list <session>', 'list its channels, with their qualities').action(
    lazily(async () => (await import('./channel.js')).list),
  )
  reporting(channel, 'show <session> <channel>', 'show the qualities, and how far behind each receiver is').action(
    lazily(async () => (await import('./channel.js')).show),
  )
  reporting(channel, 'set <session> <channel> [key=value...]', 'change qualities mid-stream')
    .option('--reset <key>', "give a quality the protocol's value back; may be repeated", repeated(text))
    .action(lazily(async () => (await import('./channel.js')).set))
  posting(enrolling(reporting(channel, 'send <session> <channel> [body]', 'enrol, send, and leave')))
    .option('--to <name>', 'a role or a participant; may be repeated', repeated(text))
    .action(lazily(async () => (await import('./channel-traffic.js')).send))
  enrolling(reporting(channel, 'receive <session> <channel>', 'enrol, and print a line for each message'))
    .option('--count <count>', 'leave after this many', once(positive))
    .action(lazily(async () => (await import('./channel-traffic.js')).receive))
}

function addGroup(group: Command): void {
  reporting(group, 'create <file>', 'create the group that a YAML or JSON file declares')
    .option('--update', 'replace the settings of a group that exists with others')
    .action(lazily(async () => (await import('./group.js')).create))
  reporting(group, 'list', 'list the groups').action(lazily(async () => (await import('./group.js')).list))
  reporting(group, 'show <name>', 'show the instances, the states and the counts').action(
    lazily(async () => (await import('./group.js')).show),
  )
  reporting(group, 'delete <name>', 'delete a group with its states')
    .option('--force', 'even if it has messages or instances')
    .action(lazily(async () => (await import('./group.js')).remove))
  posting(reporting(group, 'publish <topic> [body]', 'publish to every group that the topic matches'))
    .option('--optional', 'succeed, and drop the message, if no group matches')
    .action(lazily(async () => (await import('./group.js')).publish))
  reporting(
    group,
    'parked <name>',
    'list the messages that failed, or were emitted and matched no group, with the causes',
  )
    .option('--after <id>', 'only those with higher ids', once(positive))
    .option('--limit <count>', 'at most this many (default: 1000)', once(positive))
    .action(lazily(async () => (await import('./group.js')).parked))
  for (const [verb, description] of [
    ['resend', 'put parked messages at the end of the backlog'],
    ['discard', 'delete parked messages'],
  ] as const) {
    reporting(group, `${verb} <name>`, description)
      .argument('[ids...]', 'their ids', repeated(positive))
      .option('--all', 'all that are parked')
      .action(lazily(async () => (await import('./group.js')).unparker(verb)))
  }
}
