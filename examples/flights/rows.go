package main

import (
	"time"

	"github.com/millrace-streams/millrace"
)

// A Flight is a row of the flights input, and of the late output. The columns
// that the job only passes on are strings, so that they stay as they were written.
type Flight struct {
	Scheduled time.Time `csv:"scheduled" json:"scheduled"`
	Departed  string    `csv:"departed" json:"departed"`
	Origin    string    `csv:"origin" json:"origin"`
	Dest      string    `csv:"dest" json:"dest"`
	Carrier   string    `csv:"carrier" json:"carrier"`
	Number    string    `csv:"flight" json:"flight"`
	Tailnum   string    `csv:"tailnum" json:"tailnum"`
	DelayMin  int64     `csv:"delay_min" json:"delay_min"`
}

// Weather is one report from an airport. Any measurement may be missing.
type Weather struct {
	Time         time.Time                  `csv:"time" json:"time"`
	Origin       string                     `csv:"origin" json:"origin"`
	TempF        millrace.Optional[float64] `csv:"temp_f" json:"temp_f"`
	WindMPH      millrace.Optional[float64] `csv:"wind_mph" json:"wind_mph"`
	PrecipIn     millrace.Optional[float64] `csv:"precip_in" json:"precip_in"`
	VisibilityMi millrace.Optional[float64] `csv:"visibility_mi" json:"visibility_mi"`
}

// A Tally sums up the flights of one airport in one hour.
type Tally struct {
	Flights       int64 `csv:"flights" json:"flights"`
	DelayMin      int64 `csv:"delay_min" json:"delay_min"`
	LowVisibility int64 `csv:"low_visibility" json:"low_visibility"`
}

// An HourlyRow is a row of the hourly output.
type HourlyRow struct {
	Origin string    `csv:"origin" json:"origin"`
	Hour   time.Time `csv:"hour" json:"hour"`
	Tally
}

// A Total sums up a carrier's flights so far.
type Total struct {
	Flights  int64 `csv:"flights" json:"flights"`
	DelayMin int64 `csv:"delay_min" json:"delay_min"`
}

// A CarrierRow is a row of the carriers output.
type CarrierRow struct {
	Carrier string `csv:"carrier" json:"carrier"`
	Total
}
