// Turns users' names into the values of labels. docs/monitoring.md describes the same rules for users.
import { recipeOf } from '../../api/recipes.js'

/** The label value for names that have no value of their own. */
export const OTHERS = '*'

const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/
const LONG_HEX_WORD = /(?<![\da-z])[\da-f]{8,}(?![\da-z])/
/** A single digit that follows a letter is not matched, because it is usually part of a word, as in `s3` or `gpt4`. */
const NUMBER = /\d{2,}|(?<![a-z])\d/
const IDS = new RegExp([UUID, LONG_HEX_WORD, NUMBER].map(({ source }) => source).join('|'), 'gi')

/** Replaces the ids in a session's name, so that `lock/order-17` and `lock/order-18` both become `lock/order-*`. */
export const patternOf = (session: string): string => session.replace(IDS, OTHERS)

/** Returns the label value that a session shares with the others of its recipe, if its pattern has none. */
export function sharedLabelOf(session: string): string {
  const recipe = recipeOf(session)
  return recipe === undefined ? OTHERS : `${recipe}/${OTHERS}`
}

/**
 * Returns the text with which every name behind a label value begins. A token may see the value only if it covers this
 * text, since the value may otherwise stand for a name that the token does not cover.
 */
export const fixedStartOf = (label: string): string => label.split(OTHERS, 1)[0] ?? ''
