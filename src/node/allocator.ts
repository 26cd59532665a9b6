// Makes glibc's allocator return the memory that a node has freed outside its heap. With its defaults, the allocator
// keeps so much on Node 24 that a full node can exceed a memory limit of 512 MiB, and the kernel kills it.

/** glibc reads these variables only when a program starts. Other allocators ignore them. */
export const ALLOCATOR_SETTINGS = {
  // An arena is a pool of memory in glibc's allocator. By default each thread gets its own, and the other threads cannot
  // use the free memory in it.
  MALLOC_ARENA_MAX: '2',
  // glibc returns a freed block to the system at once if the block is above this threshold. Unless the threshold is
  // set, glibc raises it up to 32 MiB.
  MALLOC_MMAP_THRESHOLD_: String(128 * 1024),
}

/**
 * The environment variable that prevents a second restart. The settings themselves cannot do that, because glibc
 * removes them from the environment of a program that has file capabilities.
 */
const RESTARTED = 'PETREL_ALLOCATOR_SET'

/** Node has `execve` from version 22.15 on, and `permission` only when it is run with `--permission`. */
type Restartable = Omit<NodeJS.Process, 'permission'> & {
  execve?: (file: string, args: string[], env: NodeJS.ProcessEnv) => never
  permission?: NodeJS.ProcessPermission
}

/**
 * Starts this program again in the same process, with the allocator's settings. Values that the operator has set are
 * kept. Call it before anything is opened, because the restart closes the program's files and sockets, apart from the
 * standard streams. For that reason, a process that has an IPC channel to its parent is left as it is.
 */
export function restartWithAllocatorSettings(): void {
  const { execve, permission, channel, platform, env, execPath, argv0, execArgv, argv } = process as Restartable
  const canRestart = platform === 'linux' && channel === undefined && permission?.has('child') !== false
  if (!canRestart || env[RESTARTED] !== undefined) return
  execve?.(execPath, [argv0, ...execArgv, ...argv.slice(1)], { ...ALLOCATOR_SETTINGS, ...env, [RESTARTED]: '1' })
}
