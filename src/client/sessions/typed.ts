// Types that let the compiler check the names in a protocol, and `coordinate`, which ties an object's methods to
// actions.
import { PetrelError } from '../../api/errors.js'
import type { Protocol } from '../../api/protocol.js'
import type { Grant } from './grant.js'
import type { WaitOptions } from './holdable.js'
import { Participant } from './participant.js'

type KeysOf<P, Table extends string> = P extends { [T in Table]: infer Rows } ? keyof Rows & string : never

/** The names of a protocol's roles, or `string` if the protocol's shape is not known. */
export type RoleOf<P> = Protocol extends P ? string : KeysOf<P, 'roles'>
/** The names of a protocol's actions, or `string` if the protocol's shape is not known. */
export type ActionOf<P> = Protocol extends P ? string : KeysOf<P, 'actions'>
/** The names of a protocol's channels, or `string` if the protocol's shape is not known. */
export type ChannelOf<P> = Protocol extends P ? string : KeysOf<P, 'channels'>
/** The names of a protocol's places. A place with several token types gives one name, `PLACE.TYPE`, for each type. */
export type PlaceOf<P> = P extends { places: infer Places }
  ? { [K in keyof Places & string]: Places[K] extends object ? `${K}.${keyof Places[K] & string}` : K }[keyof Places &
      string]
  : never

/** A deeply read-only `T`, which also accepts a value that is declared `as const`. */
export type Frozen<T> = T extends object ? { readonly [K in keyof T]: Frozen<T[K]> } : T

/** A protocol as it is written in code, where its lists may be read-only. */
export type ProtocolInput = Frozen<Protocol>

type OneOrMore<Name> = Name | readonly Name[]

/**
 * The type that a value must have, given the names that it may use. An unknown key gets the type `never`, so nothing
 * fits it.
 */
type Names<Given, Name extends string> = Given extends string | readonly string[]
  ? OneOrMore<Name>
  : { [K in keyof Given]: K extends Name ? Given[K] : never }

type Row<Given, Known, Uses> = {
  [K in keyof Given]: K extends keyof Uses
    ? Names<Given[K], Uses[K] & string>
    : K extends keyof Known
      ? Given[K]
      : never
}

type Rows<Given, Table extends 'roles' | 'actions' | 'channels', Uses> = {
  [K in keyof Given]: Row<Given[K], NonNullable<Protocol[Table]>[string], Uses>
}

type ActionUses<P> = Record<'take' | 'give' | 'hold' | 'need' | 'unless', PlaceOf<P>> & {
  role: KeysOf<P, 'roles'>
  preempts: KeysOf<P, 'actions'>
}
type ChannelUses<P> = Record<'send' | 'receive', KeysOf<P, 'roles'>> & { during: KeysOf<P, 'actions'> }
type Groups<Given, Name extends string> = { [At in keyof Given]: Names<Given[At], Name> }

/** This type equals the protocol only if the protocol uses no unknown key and no name that it does not declare. */
type Checked<P> = {
  [K in keyof P]: K extends 'actions'
    ? Rows<P[K], K, ActionUses<P>>
    : K extends 'channels'
      ? Rows<P[K], K, ChannelUses<P>>
      : K extends 'roles'
        ? Rows<P[K], K, object>
        : K extends 'together'
          ? Groups<P[K], KeysOf<P, 'actions'>>
          : K extends keyof Protocol
            ? P[K]
            : never
}

/** Returns the protocol unchanged, with its role, action and channel names as types. A misspelt name does not compile. */
export function defineProtocol<const P extends ProtocolInput>(protocol: P & NoInfer<Checked<P>>): P {
  return protocol
}

/**
 * The type that `coordinate` returns. Each method that is named after an action waits for its grant, and so returns a
 * promise.
 */
export type Coordinated<T, Action extends string> = {
  [K in keyof T]: T[K] extends (...args: infer Args) => infer Result
    ? string extends Action
      ? (...args: Args) => Result | Promise<Awaited<Result>>
      : K extends Action
        ? (...args: Args) => Promise<Awaited<Result>>
        : T[K]
    : T[K]
}

/** The options of `coordinate`. The options of a wait apply to each call of a coordinated method. */
export interface CoordinateOptions extends WaitOptions {
  /** This function is called with each grant before its method runs, so that you can use the fence and the signal. */
  onGrant?: (action: string, grant: Grant) => void
}

type Method = (...args: unknown[]) => unknown

/**
 * The key under which a wrapper keeps its original method, so that coordinating an object again, say after a lost lease,
 * does not wrap it twice. Every copy of the library uses the same key.
 */
const ORIGINAL = Symbol.for('petrel coordinated method')

/**
 * Makes each method of `object` that is named after an action of the participant's session run under that action's
 * grant, and returns the object. The object is changed in place, so calls through `this` wait for their grants too.
 * Coordinating the same object again binds it to the new participant.
 */
export function coordinate<T extends object, Action extends string>(
  object: T,
  participant: Participant<Action, never>,
  { onGrant, ...options }: CoordinateOptions = {},
): Coordinated<T, Action> {
  if (!Object.isExtensible(object) || !(participant instanceof Participant)) {
    throw new PetrelError('INVALID', 'coordinate takes an object that is not frozen or sealed, and then a participant')
  }
  for (const action of participant.actions) {
    const found: unknown = Reflect.get(object, action)
    if (typeof found !== 'function') continue
    const method = (Reflect.get(found, ORIGINAL) ?? found) as Method
    const value: Method = (...args) =>
      participant.action(action).run((grant) => {
        onGrant?.(action, grant)
        return method.apply(object, args)
      }, options)
    Object.defineProperty(value, ORIGINAL, { value: method })
    Object.defineProperty(object, action, { value, configurable: true, writable: true })
  }
  return object as Coordinated<T, Action>
}
