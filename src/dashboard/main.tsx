// Starts the dashboard, which is a client of the cluster that runs in the browser and uses the ordinary library.
import { render } from 'preact'
import { guardClicks } from './click-guard.js'
import { Shell } from './shell.js'
import { SignIn } from './sign-in.js'
import './style.css'

guardClicks()
render(<SignIn>{(signOut) => <Shell signOut={signOut} />}</SignIn>, document.body)
