package main

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
)

func TestFormsOfInput(t *testing.T) {
	const rest = `"departed":"","origin":"Zürich","dest":"","carrier":"ELM","flight":7,"tailnum":""`
	for _, c := range []struct {
		name, content string
		flags         []string // each is named by the error without it
	}{
		{"f.jsonl", `{"scheduled":1740996900000,` + rest + `,"delayMin":"1 250"}`, nil},
		{"f.JSON", "[\n" + `{"scheduled":"2025-03-03 11:15",` + rest + `,"delay_min":1250}` + "\n]", []string{"--zone=Europe/Zurich"}},
		{
			"f.csv", strings.ReplaceAll(flightsHeader, ",", ";") + "\r\n03/03/2025 10:15;;Z\xfcrich;;ELM;7;;1.250\r",
			[]string{"--time-layout=2/1/2006 15:04", "--zone=UTC", "--windows-1252", "--decimal=,"},
		},
		{"f.csv", flightsHeader + "\n2025-03-03T10:15:00Z,,Zürich,,ELM,7,,1250\nTotal,,,,,,,1250", []string{"--skip-bad-rows"}},
	} {
		f := generatedWeek(t)
		f.flights = filepath.Join(t.TempDir(), c.name)
		rewrite(t, f.flights, []string{c.content})
		rewrite(t, f.weather, []string{weatherHeader, "2025-03-03T10:00:00Z,AAA,,,,2"})
		for i, flag := range c.flags {
			name, _, _ := strings.Cut(flag, "=")
			err := run(t.Context(), f.afresh(t).args(c.flags[:i]...), io.Discard, io.Discard)
			mustContain(t, asFlags.Replace(fmt.Sprint(err)), name)
		}
		succeed(t, f.args(c.flags...)...)
		committed(t, f.out).mustEqual(t, outcome{hourly: []string{"Zürich,2025-03-03T10:00:00Z,1,1250,0"}, totals: []string{"ELM,1,1250"}})
	}
}

func TestInputWithNoRows(t *testing.T) {
	f := generatedWeek(t)
	rewrite(t, f.flights, []string{flightsHeader})
	mustContain(t, succeed(t, f.args()...), "no flights")
	f = f.afresh(t)
	rewrite(t, f.flights, nil)
	mustContain(t, fmt.Sprint(run(t.Context(), f.args(), io.Discard, io.Discard)), "flights.csv is empty")
}
