/** Says what a power cut does to one unsynced write. */
export type Fate = 'lost' | 'torn' | 'kept'
