// Lists the ways in which a run can wait for a lock or for permits while it holds others for its whole length.
import type { ASTNode } from '@marcbachmann/cel-js'
import type { Use } from '../../api/workflow.js'
import type { CheckedWorkflow } from './read.js'
import { treeOf } from './syntax.js'

/** A use of a lock, a semaphore or a readers-writer lock. Rates and sessions are left out. */
export interface Demand {
  recipe: 'lock' | 'semaphore' | 'rwLock'
  /** The name or, if an expression computes the name, the text with which the name begins. */
  name: string
  expression: string | undefined
  /** Whether nobody else can hold the resource at the same time. */
  isExclusive: boolean
  count: number
  /** A semaphore's permits, unless a quota or an expression gives them. */
  permits: number | undefined
}

export interface Wait {
  workflow: string
  /** What waits: a task, or a child run and perhaps one of that run's tasks. */
  waiter: string
  held: Demand[]
  needed: Demand
}

/** Chains of child runs can multiply without end, so only this many waits of one workflow are listed. */
const MAX_WAITS = 5000

function prefixOf(node: ASTNode): string {
  if (node.op === '+') return prefixOf(node.args[0])
  return node.op === 'value' && typeof node.args === 'string' ? node.args : ''
}

function demandsOf(uses: Use[] = []): Demand[] {
  return uses.flatMap((use) => {
    const recipe = (['lock', 'semaphore', 'rwLock'] as const).find((key) => key in use)
    const given = recipe && use[recipe]
    if (!recipe || given === undefined) return []
    return {
      recipe,
      name: typeof given === 'string' ? given : prefixOf(treeOf(given.cel)),
      expression: typeof given === 'string' ? undefined : given.cel.trim(),
      isExclusive: recipe === 'lock' || use.action === 'write',
      count: typeof use.count === 'number' ? use.count : 1,
      permits: typeof use.permits === 'number' ? use.permits : undefined,
    }
  })
}

/** Follows child runs into those of the workflows that are given. */
export function waitsOf(root: CheckedWorkflow, workflows: CheckedWorkflow[]): Wait[] {
  const waits: Wait[] = []
  let visits = 0
  function visit({ steps }: CheckedWorkflow, held: Demand[], chain: string[], place: string): void {
    const add = (waiter: string, demands: Demand[], holding: Demand[]): void => {
      if (holding.length > 0)
        waits.push(...demands.map((needed) => ({ workflow: root.name, waiter, held: holding, needed })))
    }
    for (const { name, task } of steps) {
      if (waits.length >= MAX_WAITS || visits++ >= MAX_WAITS) return
      const [own, waiter] = [demandsOf(task.uses), `${place}task ${JSON.stringify(name)}`]
      add(waiter, own, held)
      const child = workflows.find((one) => one.name === task.run && !chain.includes(one.name))
      if (!child) continue
      const [childHolds, childRun] = [demandsOf(child.definition.uses), `child run of ${JSON.stringify(child.name)}`]
      add(childRun, childHolds, [...held, ...own])
      visit(child, [...held, ...own, ...childHolds], [...chain, child.name], `${childRun}, in its `)
    }
  }
  visit(root, demandsOf(root.definition.uses), [root.name], '')
  return waits
}
