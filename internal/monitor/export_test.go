package monitor

import (
	"fmt"
	"strings"
)

// MetricRows returns the row that docs/metrics.md should have for each metric.
func MetricRows() (rows []string) {
	for _, m := range catalog {
		rows = append(rows, fmt.Sprintf("| `%s` | %s | %s |", m.name, strings.Join(m.labels, ", "), m.help))
	}
	return rows
}
