/** The node's data cannot be trusted. A restart will not help, so the member must be replaced. */
export class CorruptionError extends Error {}
