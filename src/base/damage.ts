/** What this node holds cannot be trusted. Starting it again will not help, so the member must be replaced. */
export class DamageError extends Error {}
