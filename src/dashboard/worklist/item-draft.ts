import type { WorkItem } from 'petrel'

/** The part of a work item that a card needs once the item has left the list. */
export type ItemHeading = Pick<WorkItem, 'id' | 'runId' | 'task' | 'workflow'>

export interface TypedText {
  /** Form fields and data objects are kept apart, because one of each may have the same name. */
  kind: 'field' | 'data'
  name: string
  text: string
}

/**
 * A draft holds what this tab knows of an item that the user has opened. The draft outlasts the item, so that the user
 * learns what became of the item.
 */
export interface ItemDraft {
  heading: ItemHeading
  isOpen: boolean
  typed: TypedText[]
  /** The completion that this tab sent. It is `unknown` if no answer came, or the page was reloaded before one. */
  sent?: { by: string; output: string; result: 'saved' | 'unknown' }
}

export const draftPrefixOf = (role: string): string => `item ${JSON.stringify(role)} `

/** The run and task are part of the key because a cluster that is restored or replaced uses the same ids again. */
export const draftKeyOf = (role: string, { id, runId, task }: ItemHeading): string =>
  draftPrefixOf(role) + JSON.stringify([id, runId, task])

export const headingOf = ({ id, runId, task, workflow }: ItemHeading): ItemHeading => ({ id, runId, task, workflow })

export const hasUnsavedText = (draft: ItemDraft | undefined): boolean =>
  draft !== undefined && draft.sent?.result !== 'saved' && draft.typed.some(({ text }) => text !== '')
