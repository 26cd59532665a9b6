/**
 * Makes `instanceof` accept the instances that another copy of this class has made. One program can hold several copies
 * of the library: those of `petrel` and `petrel-client`, and of each as an ES module and as CommonJS.
 *
 * The name identifies the class in every release, so it must never change.
 */
export function brand(Class: { prototype: object }, name: string): void {
  const mark = Symbol.for(`petrel ${name}`)
  Object.defineProperty(Class.prototype, mark, { value: true })
  Object.defineProperty(Class, Symbol.hasInstance, {
    value(this: unknown, value: unknown): boolean {
      // A subclass inherits this method, and must not accept every instance of its parent.
      if (this !== Class) return Function.prototype[Symbol.hasInstance].call(this, value)
      return typeof value === 'object' && value !== null && mark in value
    },
  })
}
