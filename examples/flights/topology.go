package main

import (
	"time"

	"github.com/millrace-streams/millrace"
)

// The inputs.
var (
	flightsTopic = millrace.Topic[string, Flight]{
		Name: "flights",
		Key:  func(f Flight) string { return f.Origin },
		Time: func(f Flight) time.Time { return f.Scheduled },
	}
	weatherTopic = millrace.Topic[string, Weather]{
		Name:      "weather",
		Key:       func(w Weather) string { return w.Origin },
		Time:      func(w Weather) time.Time { return w.Time },
		Watermark: millrace.InOrder(),
	}
)

// The state.
var (
	weatherStore  = millrace.VersionedStore[string, Weather]{Name: "weather", History: 48 * time.Hour}
	hourlyStore   = millrace.WindowStore[string, Tally]{Name: "hourly", Retention: 48 * time.Hour}
	carriersStore = millrace.Store[string, Total]{Name: "carriers"}
)

// The outputs.
var (
	hourlyTopic   = millrace.Topic[string, HourlyRow]{Name: "hourly"}
	lateTopic     = millrace.Topic[string, Flight]{Name: "late"}
	carriersTopic = millrace.Topic[string, CarrierRow]{Name: "carriers"}
)

// newTopology builds the job. Flights are reported as they depart, so they are
// out of order in scheduled time: an hour stays open for maxDelay after its end.
// The names of its topics start with prefix.
func newTopology(prefix string, maxDelay time.Duration) *millrace.Topology {
	delayed := under(prefix, flightsTopic)
	delayed.Watermark = millrace.MaxDelay(maxDelay)

	t := millrace.NewTopology()
	flights := millrace.Read(t, delayed)
	weather := millrace.ReadTable(t, under(prefix, weatherTopic), weatherStore)

	// Each flight waits until the weather at its scheduled time is known.
	departures := millrace.LeftJoinTable(flights, weather, withWeather,
		millrace.Waiting(), millrace.Named("flight-weather"))

	hours, late := millrace.AggregateWindows(departures, millrace.Tumbling{Size: time.Hour}, hourlyStore, addToTally)
	byOrigin := millrace.Rekey(millrace.Map(hours.Updates(), hourlyRow),
		func(w millrace.Windowed[string], _ HourlyRow) string { return w.Key })
	byOrigin.Write(under(prefix, hourlyTopic))
	millrace.Map(late, func(_ string, d departure) Flight { return d.Flight }).Write(under(prefix, lateTopic))

	// A running total has no window to miss, so late flights count here too.
	byCarrier := millrace.Rekey(flights, func(_ string, f Flight) string { return f.Carrier })
	totals := millrace.Aggregate(byCarrier, carriersStore, addToTotal)
	millrace.Map(totals.Updates(), carrierRow).Write(under(prefix, carriersTopic))
	return t
}

func under[V any](prefix string, topic millrace.Topic[string, V]) millrace.Topic[string, V] {
	topic.Name = prefix + topic.Name
	return topic
}

// A departure is a flight that has met its weather.
type departure struct {
	Flight        Flight
	LowVisibility bool
}

const lowVisibilityMi = 3

func withWeather(_ string, f Flight, w millrace.Optional[Weather]) departure {
	miles, measured := w.Value.VisibilityMi.Get()
	return departure{Flight: f, LowVisibility: w.Present && measured && miles < lowVisibilityMi}
}

func addToTally(_ string, t Tally, d departure) Tally {
	t.Flights++
	t.DelayMin += d.Flight.DelayMin
	if d.LowVisibility {
		t.LowVisibility++
	}
	return t
}

func addToTotal(_ string, t Total, f Flight) Total {
	t.Flights++
	t.DelayMin += f.DelayMin
	return t
}

func hourlyRow(w millrace.Windowed[string], t Tally) HourlyRow {
	return HourlyRow{Origin: w.Key, Hour: w.Start, Tally: t}
}

func carrierRow(carrier string, t Total) CarrierRow {
	return CarrierRow{Carrier: carrier, Total: t}
}
