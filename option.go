package millrace

// settings are what the options of one operator have set.
type settings struct {
	name string
	joinSettings
	windowSettings
}

type option interface{ apply(*settings) }

// An Option can be given to any operator, so it is also a [JoinOption] and a
// [WindowOption].
type Option interface {
	JoinOption
	WindowOption
}

// A JoinOption can be given to a join of a stream and a table.
type JoinOption interface {
	option
	forJoin()
}

// A WindowOption can be given to a windowed aggregation.
type WindowOption interface {
	option
	forWindow()
}

// setting implements every kind of option. The function that returns one
// narrows it to the operators that it applies to.
type setting func(*settings)

func (f setting) apply(s *settings) { f(s) }
func (setting) forJoin()            {}
func (setting) forWindow()          {}

// Named names an operator in errors and descriptions. An operator that keeps
// state of its own, such as a waiting join, saves it under this name too.
func Named(name string) Option { return setting(func(s *settings) { s.name = name }) }
