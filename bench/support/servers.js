import { eventually } from '#chaos/process/child.js'
import { Reaper } from '#chaos/process/reaper.js'
import { cpuSecondsOf, sum } from './figures.js'

export const HOST = '127.0.0.1'

/**
 * The processes of one system on loopback, which go when this process does. A system has `layOut(folder, options)`,
 * which gives nodes with a `command`, and `roleOf(node)`, which is 'leader' or 'follower' once the node serves.
 */
export class Servers {
  static async run(system, options, use) {
    const reaper = new Reaper()
    try {
      const servers = new Servers(system, reaper, await system.layOut(reaper.folder, options))
      for (const node of servers.nodes) servers.launch(node)
      await servers.leader()
      return await use(servers)
    } finally {
      await reaper.close()
    }
  }

  constructor(system, reaper, nodes) {
    Object.assign(this, { system, reaper, nodes })
  }

  launch(node) {
    node.child = this.reaper.spawn(node.command, {})
    node.pid = node.child.process.pid
  }

  async restart(node) {
    await node.child.stop('SIGKILL')
    this.launch(node)
  }

  /** Waits until all nodes serve, and resolves with the leader. */
  leader() {
    return eventually(async () => {
      const dead = this.nodes.find(({ child }) => (child.process.exitCode ?? child.process.signalCode) !== null)
      if (dead) {
        const { status, stdout, stderr } = await dead.child.result()
        throw new Error(`${dead.command[0]} has stopped with ${status}: ${(stdout + stderr).slice(-2000)}`)
      }
      const roles = await Promise.all(this.nodes.map((node) => this.system.roleOf(node).catch(() => undefined)))
      const followers = roles.filter((role) => role === 'follower').length
      return followers === roles.length - 1 && this.nodes[roles.indexOf('leader')]
    })
  }

  cpuSeconds() {
    return sum(this.nodes.map(({ pid }) => cpuSecondsOf(pid)))
  }
}
