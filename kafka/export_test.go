package kafka

import "errors"

// Crash ends an App's session at once, with no last commit or checkpoint.
func Crash(a *App) {
	if _, s := a.snapshot(); s != nil {
		s.abandon(errors.New("crashed"))
	}
}
