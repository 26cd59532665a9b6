// Gives the bundlers a program that also loads the library with `require`.
const { PetrelError } = require('petrel-client')

if (new PetrelError('LIMIT', '').name === 'PetrelError') void import('./stall.mjs')
