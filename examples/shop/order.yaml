# An order, from the reservation to the invoice. The example shortens the times before it deploys this file.
workflow: order
input: { customer: string, items: list }
uses: { lock: { cel: '"customer-" + input.customer' } } # A customer's orders run one after another.
tasks:
  reserve: { undo: unreserve }
  charge: { after: reserve, undo: refund }
  ship: { after: charge, forEach: input.items, concurrency: 3 }
  pickup: { after: ship, waitFor: carrier, timeout: 3d, alternate: ask_support }
  track: { after: pickup, until: output.track.delivered, every: 1h }
  rest: { after: track, sleep: 30d }
  bill: { after: rest, run: invoice }
  unreserve: {}
  refund: {}
  ask_support: { user: support }
