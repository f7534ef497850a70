package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"unicode/utf8"
)

// tables returns the rows in Markdown: first the throughputs, then the rest.
func tables(rows []row) string {
	rates := [][]string{{"Workload", "Peer", "Records/s", "Records/CPU s", "Peak MiB", "Ratio", "Target"}}
	others := [][]string{{"Measure", "Against", "Values", "Ratio", "Target"}}
	for _, r := range rows {
		target := fmt.Sprintf("%v×", r.target)
		if !r.met() {
			target += ", missed"
		}
		if r.ourSamples == nil {
			others = append(others, []string{r.title, r.peer, pair(r.unit, r.ours, r.theirs) + " " + r.unit.name, r.describeRatio(), target})
			continue
		}
		cells := []string{r.title, r.peer}
		for _, u := range []*unit{perSecond, perCPUSecond, peakMemory} {
			cells = append(cells, pair(u, u.each(r.ourSamples), u.each(r.theirSamples)))
		}
		ratio := r.describeRatio()
		if r.unit == perCPUSecond {
			ratio += " by CPU"
		}
		rates = append(rates, append(cells, ratio, target))
	}
	return markdown(rates) + markdown(others)
}

func pair(u *unit, ours, theirs []float64) string {
	return u.format(median(ours)) + " / " + u.format(median(theirs))
}

// markdown pads the cells, so that the table reads well in a terminal too.
func markdown(table [][]string) string {
	if len(table) == 1 {
		return ""
	}
	widths := make([]int, len(table[0]))
	for _, cells := range table {
		for i, cell := range cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var b strings.Builder
	for n, cells := range table {
		b.WriteString("\n|")
		for i, cell := range cells {
			fmt.Fprintf(&b, " %-*s |", widths[i], cell)
		}
		if n == 0 {
			b.WriteString("\n|")
			for _, width := range widths {
				b.WriteString(" " + strings.Repeat("-", width) + " |")
			}
		}
	}
	return b.String() + "\n"
}

func writeJSON(file string, rows []row) error {
	type entry struct {
		Workload string  `json:"workload"`
		Peer     string  `json:"peer"`
		Ratio    float64 `json:"ratio"`
		Target   float64 `json:"target"`
	}
	entries := []entry{}
	for _, r := range rows {
		entries = append(entries, entry{r.name, r.peer, r.ratio(), r.target})
	}
	text, err := json.MarshalIndent(entries, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(file, append(text, '\n'), 0o666)
}

const (
	beginMarker = "<!-- bench/run --publish writes from here -->\n"
	endMarker   = "<!-- to here -->\n"
)

// publishTo rewrites the marked part of performance.md, and the chart beside it.
func publishTo(docs string, rows []row, runs int) error {
	page := filepath.Join(docs, "performance.md")
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(text), beginMarker)
	_, after, ok := strings.Cut(rest, endMarker)
	if !ok {
		return fmt.Errorf("%s has lost its markers; put back the lines %q and %q", page, beginMarker, endMarker)
	}
	if err := os.WriteFile(filepath.Join(docs, "performance.svg"), []byte(chart(rows)), 0o666); err != nil {
		return err
	}
	part := fmt.Sprintf("\n![Millrace's ratio to its peer on each workload, and the target](performance.svg)\n\n"+
		"Measured with %s on %d cores of %s. Each pair is Millrace, then the peer, as medians of %d runs. "+
		"A ratio is the median and range of the runs' ratios, and higher is better.\n%s\n",
		runtime.Version(), runtime.NumCPU(), processor(), runs, tables(rows))
	return os.WriteFile(page, []byte(before+beginMarker+part+endMarker+after), 0o666)
}

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if name, model, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "model name" {
			return strings.TrimSpace(model)
		}
	}
	return runtime.GOARCH
}
