import t from 'tap'
import { parseNodeAddresses } from '#src/setup/addresses.js'

t.test('a node is a host, with or without a name and a port', async (t) => {
  t.same(parseNodeAddresses(['a.example', 'db=10.0.0.2:9000', 'fd00::3', 'x=[fd00::4]:9000']), [
    { name: 'n1', endpoint: 'a.example:7401', peer: 'a.example:7501' },
    { name: 'db', endpoint: '10.0.0.2:9000', peer: '10.0.0.2:9100' },
    { name: 'n3', endpoint: '[fd00::3]:7401', peer: '[fd00::3]:7501' },
    { name: 'x', endpoint: '[fd00::4]:9000', peer: '[fd00::4]:9100' },
  ])
})

t.test('a node that could not work, or whose name would leave its folder, is refused', async (t) => {
  for (const [nodes, message] of [
    [['../up=a'], /a node's name is/],
    [['=a'], /a node's name is/],
    [['run=a'], /cannot be named run/],
    [['n1=https://a'], /is not a node/],
    [['n1=0.0.0.0'], /at which others reach n1/],
    [['a:65500'], /too high/],
    [['n1=a', 'n1=b'], /two nodes would have n1/],
    [['a:7401', 'a:7501'], /two nodes would have a:7501/],
  ]) {
    t.throws(() => parseNodeAddresses(nodes), message)
  }
})
