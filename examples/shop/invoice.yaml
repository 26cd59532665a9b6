# The child workflow of an order. It gets the order's input.
workflow: invoice
tasks:
  send_invoice: {}
