package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	flightsHeader = "scheduled,departed,origin,dest,carrier,flight,tailnum,delay_min"
	weatherHeader = "time,origin,temp_f,wind_mph,precip_in,visibility_mi"
)

var (
	origins      = []string{"EWR", "JFK", "LGA"}
	destinations = []string{"ATL", "BOS", "DEN", "LAX", "MIA", "ORD", "SEA"}
	airlines     = []string{"ALDER", "BIRCH", "CEDAR", "ELM", "FIR", "HAZEL", "LARCH", "OAK"}
)

// generateWeek writes a week of invented flights and weather to dir. They are
// the same every time, so a run on them can resume.
func generateWeek(dir string) (flightsPath, weatherPath string, err error) {
	random := rand.New(rand.NewPCG(1, 2))
	start := time.Date(2025, time.March, 3, 0, 0, 0, 0, time.UTC)
	var flights []Flight
	weather := []string{weatherHeader}
	fog := map[string]int{} // hours of it still to come
	for h := range 7 * 24 {
		hour := start.Add(time.Duration(h) * time.Hour)
		for _, origin := range origins {
			if fog[origin]--; random.IntN(50) == 0 {
				fog[origin] = 2 + random.IntN(5)
			}
			foggy := fog[origin] > 0
			if random.IntN(30) > 0 { // now and then a report is missing
				weather = append(weather, inventWeather(random, hour, origin, foggy))
			}
			for range 4 + random.IntN(18) {
				flights = append(flights, inventFlight(random, hour, origin, foggy))
			}
		}
	}

	slices.SortStableFunc(flights, func(a, b Flight) int { return strings.Compare(a.Departed, b.Departed) })
	lines := []string{flightsHeader}
	for _, f := range flights {
		lines = append(lines, fmt.Sprintf("%s,%s,%s,%s,%s,%s,%s,%d",
			f.Scheduled.Format(time.RFC3339), f.Departed, f.Origin, f.Dest, f.Carrier, f.Number, f.Tailnum, f.DelayMin))
	}
	flightsPath, weatherPath = filepath.Join(dir, "flights.csv"), filepath.Join(dir, "weather.csv")
	return flightsPath, weatherPath, errors.Join(writeLines(flightsPath, lines), writeLines(weatherPath, weather))
}

func inventWeather(random *rand.Rand, hour time.Time, origin string, foggy bool) string {
	visibility := strconv.Itoa(3 + random.IntN(8))
	switch {
	case random.IntN(40) == 0:
		visibility = ""
	case foggy:
		visibility = fmt.Sprintf("%.2f", 2.9*random.Float64())
	}
	return fmt.Sprintf("%s,%s,%.1f,%.1f,0,%s",
		hour.Format(time.RFC3339), origin, 35+15*random.Float64(), 20*random.Float64(), visibility)
}

func inventFlight(random *rand.Rand, hour time.Time, origin string, foggy bool) Flight {
	meanDelay := 12.0
	switch {
	case random.IntN(50) == 0:
		meanDelay = 200 // often enough to miss its hour
	case foggy:
		meanDelay = 45
	}
	delay := int64(meanDelay*random.ExpFloat64()) - 6
	scheduled := hour.Add(time.Duration(5*random.IntN(12)) * time.Minute)
	return Flight{
		Scheduled: scheduled,
		Departed:  scheduled.Add(time.Duration(delay) * time.Minute).Format(time.RFC3339),
		Origin:    origin,
		Dest:      destinations[random.IntN(len(destinations))],
		Carrier:   airlines[random.IntN(1+random.IntN(len(airlines)))],
		Number:    fmt.Sprintf("%04d", 1+random.IntN(3000)),
		Tailnum:   fmt.Sprintf("X%03d", random.IntN(1000)),
		DelayMin:  delay,
	}
}

func writeLines(path string, lines []string) error {
	return os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}
