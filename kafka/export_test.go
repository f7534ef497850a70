package kafka

import "errors"

// Crash ends an App's session at once, with no last commit or checkpoint.
func Crash(a *App) { a.instance.Abandon(errors.New("crashed")) }
