import { fileURLToPath } from 'node:url'
import t from 'tap'
import ts from 'typescript'

t.test('the published view types keep the documentation of their fields', (t) => {
  const entry = fileURLToPath(import.meta.resolve('#src/client/index.js')).replace(/\.js$/, '.d.ts')
  const program = ts.createProgram([entry], { module: ts.ModuleKind.NodeNext, strict: true, types: [] })
  const checker = program.getTypeChecker()
  const exported = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry)))

  /** Follows a path such as `RunView.history.task`, stepping into the items of each list on the way. */
  function documentationOf(path) {
    const [typeName, ...fields] = path.split('.')
    let type = checker.getDeclaredTypeOfSymbol(exported.find(({ name }) => name === typeName))
    let field
    for (const name of fields) {
      field = (type.getNumberIndexType() ?? type).getProperty(name)
      type = checker.getTypeOfSymbol(field)
    }
    return ts.displayPartsToString(field.getDocumentationComment(checker))
  }

  t.match(documentationOf('SessionView.closing'), 'has been closed')
  t.match(documentationOf('SessionView.holders.lease'), 'outlived its lease')
  t.match(documentationOf('RunView.history.task'), 'of the run itself')
  t.match(documentationOf('RunResult.cause'), 'Why the run failed')
  t.match(documentationOf('GroupView.instances.silent'), 'time out')
  t.match(documentationOf('MembersView.members.memberId'), 'never reused')
  t.end()
})
