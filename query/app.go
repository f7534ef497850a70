package query

import "github.com/millrace-streams/millrace/internal/job"

// An App is the application that a reader's queries go to: a *local.App, a
// *kafka.App, or the [*Client] of one that runs elsewhere. Another type can be one
// only by embedding one of those.
type App interface{ job.App }

type access = job.Access
