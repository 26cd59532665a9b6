// The estimated sizes of compiled protocols and workflows, which are worked out from their definitions.
import type { ActionDefinition, Arcs, Expression, Protocol, RoleDefinition } from '../../api/protocol.js'
import { type Task, usedNameOf, type Workflow } from '../../api/workflow.js'
import { jsonBytes, sumOf, textBytes } from './sizing.js'

/** An expression is kept as a syntax tree, which has a node for nearly every character at worst. */
function expressionBytes(expression: Expression | undefined): number {
  return expression === undefined ? 0 : 2000 + 300 * String(expression).length
}

function arcCount(arcs: Arcs | undefined): number {
  if (arcs === undefined) return 0
  return typeof arcs === 'string' ? 1 : Object.keys(arcs).length
}

function actionBytes({ take, give, hold, need, unless, when, spend, cooldown }: ActionDefinition): number {
  const arcs = 2 * arcCount(hold) + sumOf([take, give, need, unless], arcCount)
  // Each place whose tokens are delayed adds a place and a transition to the net.
  const delayed = arcCount(spend) + (cooldown === undefined ? 0 : arcCount(hold))
  return 1600 + 300 * arcs + 1200 * delayed + expressionBytes(when)
}

function roleBytes({ from, enroll, leave }: RoleDefinition): number {
  return 400 + 600 * arcCount(from) + expressionBytes(enroll) + expressionBytes(leave)
}

/** Each token type of a place becomes a place whose name repeats that of the first. */
function placeBytes([name, place]: [string, unknown]): number {
  const types = typeof place === 'object' && place !== null ? Object.keys(place) : ['']
  return sumOf(types, (type) => 120 + 2 * (textBytes(name) + textBytes(type)))
}

/** Returns the size of a compiled protocol without its definition, which the variants of a protocol share. */
export function compiledProtocolBytes(protocol: Protocol): number {
  const { places = {}, actions = {}, roles = {}, params = {}, together = [], invariants = [], final } = protocol
  // A group repeats the arcs of its actions, and an action is in one group at most.
  const actionCopies = together.length > 0 ? 2 : 1
  return (
    2000 +
    jsonBytes(params) +
    sumOf(Object.entries(places), placeBytes) +
    actionCopies * sumOf(Object.values(actions), actionBytes) +
    sumOf(Object.values(roles), roleBytes) +
    sumOf([invariants, final].flat(), expressionBytes)
  )
}

/**
 * Returns the size of a definition's text, its parsed form and its net. The node that logged the text has checked it.
 */
export function storedProtocolBytes(definition: string): number {
  const protocol = JSON.parse(definition) as Protocol
  return textBytes(definition) + jsonBytes(protocol) + compiledProtocolBytes(protocol)
}

function taskPlanBytes({ when, uses = [] }: Task): number {
  const names = uses.flatMap((use) => usedNameOf(use) ?? [])
  return (
    600 +
    expressionBytes(when) +
    sumOf(names, (name) => 400 + (typeof name === 'string' ? 0 : expressionBytes(name.cel)))
  )
}

/**
 * Returns the size of a workflow's text, its parsed form and its plan, in which each task lists all the tasks before
 * it.
 */
export function storedWorkflowBytes(definition: string): number {
  const workflow = JSON.parse(definition) as Workflow
  const tasks = Object.values(workflow.tasks)
  return 1000 + textBytes(definition) + jsonBytes(workflow) + sumOf(tasks, taskPlanBytes) + 6 * tasks.length ** 2
}
