/** The Kanban manufacturing net as PNML: four cells with this many cards each. Five give 2,546,432 states. */
export function kanbanPnml(cards) {
  const cells = [1, 2, 3, 4]
  const places = cells.flatMap((cell) => ['free', 'work', 'rework', 'done'].map((stage) => `${stage}${cell}`))
  const transitions = [
    ['enter', ['free1'], ['work1']],
    ['fork', ['done1', 'free2', 'free3'], ['free1', 'work2', 'work3']],
    ['join', ['done2', 'done3', 'free4'], ['free2', 'free3', 'work4']],
    ['exit', ['done4'], ['free4']],
    ...cells.flatMap((cell) => [
      [`pass${cell}`, [`work${cell}`], [`done${cell}`]],
      [`fail${cell}`, [`work${cell}`], [`rework${cell}`]],
      [`retry${cell}`, [`rework${cell}`], [`work${cell}`]],
    ]),
  ]
  const marking = `<initialMarking><text>${cards}</text></initialMarking>`
  const arc = (source, target) => `<arc id="${source}-${target}" source="${source}" target="${target}"/>`
  return [
    `<pnml><net id="kanban-${cards}" type="http://www.pnml.org/version-2009/grammar/ptnet"><page id="page">`,
    ...places.map((id) => `<place id="${id}">${id.startsWith('free') ? marking : ''}</place>`),
    ...transitions.flatMap(([id, inputs, outputs]) => [
      `<transition id="${id}"/>`,
      ...inputs.map((place) => arc(place, id)),
      ...outputs.map((place) => arc(id, place)),
    ]),
    '</page></net></pnml>',
  ].join('\n')
}
