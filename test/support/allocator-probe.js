// Restarts as a node does, and prints what the program that goes on running has been given.
import { restartWithAllocatorSettings } from '#src/node/allocator.js'

restartWithAllocatorSettings()
const { pid, execArgv, argv, env } = process
const settings = [env.MALLOC_ARENA_MAX ?? null, env.MALLOC_MMAP_THRESHOLD_ ?? null]
console.log(JSON.stringify({ pid, execArgv, args: argv.slice(2), settings, hasChannel: process.connected === true }))
