import { z } from 'zod'

const fields = z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]))
const [text, number] = [z.string(), z.number()]
const event = <Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) =>
  z.object({ type: z.literal(type), ...shape })

/** Describes one line of a saved history. `at` is in milliseconds since the run began. */
export const eventSchema = z.discriminatedUnion('type', [
  event('run', {
    version: z.literal(1),
    seed: number,
    nodes: number,
    clients: number,
    pythonClients: number.optional(),
    faults: z.array(text),
    workloads: z.array(text),
    command: text,
  }),
  event('invoke', { id: text, at: number, process: text, workload: text, key: text, f: text, input: fields }),
  event('ok', { id: text, at: number, output: fields }),
  event('error', { id: text, at: number, code: text, message: text }),
  /** A note adds fields to the output of a call that has already returned. */
  event('note', { id: text, output: fields }),
  event('fault', { at: number, end: number, name: text, detail: text }),
  /** A node has become the leader, or, if `leads` is false, has stepped down or died. */
  event('leader', { at: number, node: text, term: number, leads: z.boolean() }),
  /** A problem is a violation that the tool saw during the run, and that the recorded calls do not show. */
  event('problem', { at: number, check: text, message: text }),
  event('end', { at: number, finished: z.boolean(), counts: z.record(text, number) }),
])

export type HistoryEvent = z.infer<typeof eventSchema>
export type EventOf<Type extends HistoryEvent['type']> = Extract<HistoryEvent, { type: Type }>

/** Reads the system's monotonic clock in milliseconds. Every process on a machine sees the same clock. */
export const sharedClock = (): number => Number(process.hrtime.bigint() / 1000n) / 1000

/**
 * Returns the milliseconds since `origin`, rounded to microseconds. Rounding is safe because it can only make two times
 * equal, never swap them, and the checker treats equal times as concurrent.
 */
export const since = (origin: number): number => Math.round((sharedClock() - origin) * 1000) / 1000
