// Pages change by themselves, so a click can land on a button that the user did not aim at. These listeners stop such
// clicks before any button sees them.
import { notify } from './parts/notices.js'

/** A hand that rests on a mouse moves it by less than this. */
const JITTER_PX = 5

const buttonOf = (target: EventTarget | null): Element | null =>
  target instanceof Element ? target.closest('button') : null

function cancel(event: Event): void {
  event.preventDefault()
  event.stopPropagation()
}

export function guardClicks(): void {
  /** Where the user last put the pointer, and the button that was there at that moment. */
  let aim: { x: number; y: number; button: Element | null } | undefined
  const aimAt = ({ clientX: x, clientY: y, target }: MouseEvent): void =>
    void (aim = { x, y, button: buttonOf(target) })
  const isNearAim = ({ clientX, clientY }: MouseEvent): boolean =>
    aim !== undefined && Math.hypot(clientX - aim.x, clientY - aim.y) < JITTER_PX
  const hasPageMoved = (): boolean =>
    aim !== undefined && buttonOf(document.elementFromPoint(aim.x, aim.y)) !== aim.button

  function onMove(event: PointerEvent): void {
    if (event.pointerType !== 'mouse') aim = undefined
    else if (!isNearAim(event) || !hasPageMoved()) aimAt(event)
  }

  function onClick(event: MouseEvent): void {
    // A click that comes from the keyboard has a `detail` of 0, and goes to the element that has the focus.
    if (event.detail === 0 || !(event.target instanceof Element)) return
    if (event.detail > 1 && event.target.closest('button, a, summary')) return cancel(event)
    if (!buttonOf(event.target) || !isNearAim(event) || !hasPageMoved()) return
    cancel(event)
    aimAt(event)
    notify('The page moved under the pointer, so that click was ignored. Click again if you meant this button.')
  }

  function onKeyDown(event: KeyboardEvent): void {
    const isText = event.target instanceof HTMLTextAreaElement
    if (event.repeat && event.key === 'Enter' && !isText) cancel(event)
  }

  addEventListener('pointermove', onMove, true)
  // A user who scrolls moves the page on purpose.
  addEventListener('wheel', () => (aim = undefined), { capture: true, passive: true })
  addEventListener('click', onClick, true)
  addEventListener('keydown', onKeyDown, true)
}
