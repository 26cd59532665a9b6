// The lines with which `petrel run show` tells of a run's own grant and of its undoing.
import type { RunView } from '../client/index.js'
import { shellWord } from './output.js'

function describeGrant(id: string, { state, sessions, fence }: NonNullable<RunView['grant']>): string {
  const names = sessions.join(', ')
  if (state === 'held') return `the run holds ${names}, with the fence ${fence}`
  if (state === 'asking') return `the run waits for ${names}; see: petrel why ${shellWord(id)}`
  if (state === 'queued') return `the run waits for ${names}, behind earlier runs that want the same`
  if (state === 'revoked') return `the run's grant of ${names} was revoked, and passes on when its tasks have stopped`
  return 'the run does not hold what its workflow uses; see: petrel incident list'
}

export function describeUndoing({ id, grant, notUndone }: RunView): string[] {
  return [...(grant ? [describeGrant(id, grant)] : []), ...(notUndone ? [`not undone: ${notUndone.join(', ')}`] : [])]
}
