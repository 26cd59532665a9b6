/** The net as one Spin process. Each firing is one `d_step`, so Spin stores the net's markings and nothing between. */
export function toPromela({ initial, transitions }, maxTokens) {
  const type = maxTokens < 2 ** 8 ? 'byte' : maxTokens < 2 ** 15 ? 'short' : 'int'
  const option = ({ atLeast, below, effect }) => {
    const tests = [
      ...atLeast.map(({ place, weight }) => `p${place} >= ${weight}`),
      ...below.map(({ place, weight }) => `p${place} < ${weight}`),
    ]
    const changes = effect.map(({ place, weight }) => `p${place} = p${place} + (${weight})`)
    return `  :: d_step { ${tests.join(' && ') || 'true'} -> ${changes.join('; ') || 'skip'} }`
  }
  return [
    ...initial.map((tokens, place) => `${type} p${place} = ${tokens};`),
    'active proctype net() {',
    '  do',
    ...transitions.map(option),
    '  od',
    '}\n',
  ].join('\n')
}
