/** One slot. `risky` parks when it aborts, `eager` finishes, and `done` counts what has finished. */
export const JOBS = {
  protocol: 'jobs',
  params: { slots: 1 },
  places: { free: 'slots', done: 0 },
  actions: {
    work: { hold: 'free' },
    brief: { hold: 'free', maxHold: '6s' },
    urgent: { hold: 'free', priority: 1, preempts: 'work' },
    risky: { hold: 'free', give: 'done', when: 'tokens.done < 3', onAbort: 'park' },
    eager: { hold: 'free', give: 'done', when: 'tokens.done < 3', onAbort: 'finish' },
  },
}
