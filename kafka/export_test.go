package kafka

import (
	"errors"

	"github.com/millrace-streams/millrace/kafka/internal/instance"
)

// Crash ends an App's session at once, with no last commit or checkpoint.
func Crash(a *App) { a.instance.(*instance.Instance).Abandon(errors.New("crashed")) }
