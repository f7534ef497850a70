package barrier

// An Aligner holds back the messages that follow a barrier on some of a task's
// inputs, until the barrier has come through all of them.
type Aligner[Message any] struct {
	blocked []bool // by input
	arrived int
	held    []Message
}

// AddInput returns the number of a new input.
func (a *Aligner[Message]) AddInput() int {
	a.blocked = append(a.blocked, false)
	return len(a.blocked) - 1
}

// Inputs returns how many there are.
func (a *Aligner[Message]) Inputs() int { return len(a.blocked) }

// Hold keeps a message, and reports true, if it follows the barrier on its input.
func (a *Aligner[Message]) Hold(input int, m Message) bool {
	if a.blocked[input] {
		a.held = append(a.held, m)
	}
	return a.blocked[input]
}

// Arrive notes the barrier on an input. If that was the last, it opens all inputs
// again, and returns the messages to process after the checkpoint, in the order
// that they came.
func (a *Aligner[Message]) Arrive(input int) (held []Message, aligned bool) {
	a.blocked[input] = true
	if a.arrived++; a.arrived < len(a.blocked) {
		return nil, false
	}
	clear(a.blocked)
	held, a.held, a.arrived = a.held, nil, 0
	return held, true
}
