// `petrel rate` lets an operator, or a script that has been told to back off, pause and resume a rate.
import type { Command } from 'commander'
import { withClient } from '../cluster-access.js'
import { addVerb, type ClientFlags } from '../options.js'
import { report } from '../output.js'

export function defineRate(rate: Command): void {
  addVerb(rate, 'pause <name> <duration>', 'grant nothing from a rate for a time, such as 30s').action(pause)
  addVerb(rate, 'resume <name>', 'end the pause of a rate; spent tokens stay spent').action(resume)
}

async function pause(name: string, duration: string, flags: ClientFlags): Promise<void> {
  await withClient(flags, (client) => client.rate(name).pause(duration))
  report({ rate: name, paused: duration }, flags.json, () => [`rate ${name} grants nothing for at least ${duration}`])
}

async function resume(name: string, flags: ClientFlags): Promise<void> {
  await withClient(flags, (client) => client.rate(name).resume())
  report({ rate: name, resumed: true }, flags.json, () => [`rate ${name} is not paused now`])
}
