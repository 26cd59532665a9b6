// `petrel rate` lets an operator, or a script that has been told to back off, pause a rate.
import type { Command } from 'commander'
import { withClient } from '../cluster-access.js'
import { addVerb, type ClientFlags } from '../options.js'
import { report } from '../output.js'

export function defineRate(rate: Command): void {
  addVerb(rate, 'pause <name> <duration>', 'grant nothing from a rate for a time, such as 30s').action(pause)
}

async function pause(name: string, duration: string, flags: ClientFlags): Promise<void> {
  await withClient(flags, (client) => client.rate(name).pause(duration))
  report({ rate: name, paused: duration }, flags.json, () => [`rate ${name} grants nothing for at least ${duration}`])
}
