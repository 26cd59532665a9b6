export const SLIDES = [
  { title: 'Petri nets', text: 'Places hold tokens, and actions move them.' },
  { title: 'The floor is a token', text: 'Whoever speaks holds it, so two cannot speak at once.' },
  { title: 'Interrupting', text: 'The speaker is told first, and only then does the token move.' },
]
