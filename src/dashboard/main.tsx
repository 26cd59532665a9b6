import { render } from 'preact'
import { Gate } from './gate.js'
import { Shell } from './shell.js'
import './style.css'

render(<Gate>{(signOut) => <Shell signOut={signOut} />}</Gate>, document.body)
