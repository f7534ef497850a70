package scenario

import "github.com/millrace-streams/millrace"

// These are the user functions of every scenario, which a peer has to mirror.
// Each lets the tick key through unchanged, so that a tick reaches every operator.

type optional = millrace.Optional[int64]

const (
	tick    = "z"
	initial = 7
	absent  = 99
	modulus = 1_000_003
)

func keep(key string, v int64) bool { return key == tick || v%3 != 0 }

func even(_ string, v int64) bool { return v%2 == 0 }

func mapValue(key string, v int64) int64 { return v + int64(key[0]%4) }

func expand(key string, v int64) []int64 {
	if key == tick {
		return []int64{v}
	}
	return []int64{v, v + 1}[:v%3]
}

func rekey(key string, v int64) string {
	if key == tick {
		return tick
	}
	return string(rune('a' + v%3))
}

func foreignKey(key string, v int64) millrace.Optional[string] {
	return millrace.Optional[string]{Value: rekey(key, v), Present: v%5 != 0}
}

// pair keeps small values readable in the result, and depends on their order.
func pair(_ string, left, right int64) int64 { return (left*100 + right) % modulus }

func leftPair(key string, left int64, right optional) int64 { return pair(key, left, right.Or(absent)) }

func outerPair(key string, left, right optional) int64 { return leftPair(key, left.Or(absent), right) }

// Joined returns what a join makes of two values.
func Joined(left, right int64) int64 { return pair("", left, right) }

// Alone returns what a join makes of a value that has no partner, on input 0 or 1.
func Alone(input int, v int64) int64 {
	if input == 0 {
		return pair("", v, absent)
	}
	return pair("", absent, v)
}

// unpair does not undo pair, so that a result shows the order of all the calls.
func unpair(_ string, total, v int64) int64 { return (total*3 + v) % modulus }

func add(_ string, total, v int64) int64 { return total + v }

func addThousands(_ string, total, v int64) int64 { return total + 1000*v }

func subtract(_ string, total, v int64) int64 { return total - v }
