import { InvalidArgumentError, Option } from 'commander'

/** Builds an option that takes some of the names, separated by commas. The default is all of them. */
export function someOf(flag, names) {
  return new Option(`${flag} <list>`, `some of ${names.join(', ')}`).default(names, 'all').argParser((list) => {
    const chosen = list.split(',').map((name) => name.trim())
    const unknown = chosen.find((name) => !names.includes(name))
    if (unknown === undefined) return names.filter((name) => chosen.includes(name))
    throw new InvalidArgumentError(`${JSON.stringify(unknown)} is none of ${names.join(', ')}.`)
  })
}
