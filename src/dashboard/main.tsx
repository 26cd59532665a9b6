import { render } from 'preact'
import { guardClicks } from './click-guard.js'
import { Shell } from './shell.js'
import { SignIn } from './sign-in.js'
import './style.css'

guardClicks()
render(<SignIn>{(signOut) => <Shell signOut={signOut} />}</SignIn>, document.body)
