package state

// admission limits the records between two checks of the budget. A whole batch is
// too many where each brings a large row into memory.
type admission struct {
	quota, admitted int
	bytes           int64 // of the working set after the last check
}

const (
	firstQuota = 64 // Nothing is known of the rows yet.
	maxQuota   = 1 << 16
)

// Admit precedes the work on so many records, and returns on how many of them it may go
// on before the next call. It may call [Set.EnforceBudget].
func (s *Set) Admit(records int) int {
	if !s.bounded() {
		return records
	}
	a := &s.admission
	if a.admitted >= a.quota {
		s.EnforceBudget()
	}
	records = min(records, a.quota-a.admitted)
	a.admitted += records
	return records
}

// adjust lets the next records add about a quarter of the limit, if they are like the last.
func (a *admission) adjust(bytes, limit int64) {
	const leastRoom = 1 << 20
	if a.admitted > 0 {
		each := max((bytes-a.bytes)/int64(a.admitted), 1)
		a.quota = int(min(max(limit/4, leastRoom)/each+1, 2*int64(a.quota), maxQuota))
	}
	a.admitted, a.bytes = 0, bytes
}
