package report

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart paints its own background, so it stays readable on a page whose theme is not the system's.
const chartStyle = `<style>
svg { --paper: #ffffff; --ink: #1f2328; --peer: #9aa4af; --own: #0969da }
@media (prefers-color-scheme: dark) { svg { --paper: #0d1117; --ink: #e6edf3; --peer: #59636e; --own: #4493f8 } }
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.paper { fill: var(--paper) }
.peer { fill: var(--peer) }
.own { fill: var(--own) }
.strong { font-weight: 600 }
line { stroke: var(--ink) }
</style>
`

const (
	chartWidth = 760
	margin     = 16
	barsLeft   = 220
	barsWidth  = 450
	rowHeight  = 20
)

// chart draws the rates as bars, with a line for each range. Each workload has its own linear scale from zero.
func (r *Results) chart() string {
	var body strings.Builder
	y := 0
	for _, w := range r.Workloads {
		var bars []summary
		var longest float64
		for _, system := range r.Systems {
			if s, ok := r.summarise(w.Name, system.Name, Rate); ok {
				bars, longest = append(bars, s), max(longest, s.Max)
			}
		}
		if len(bars) == 0 || !slices.Contains([]string{Work, Enqueue64, Enqueue1, EnqueueBulk}, w.Name) {
			continue
		}
		y += rowHeight + margin
		fmt.Fprintf(&body, `<text class="strong" x="%d" y="%d">%s: jobs a second</text>`+"\n", margin, y-6, html.EscapeString(w.Title))
		for _, s := range bars {
			r.drawBar(&body, s, y, barsWidth/longest)
			y += rowHeight
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>Jobs a second for Laneway and its peers: medians and ranges</title>
%[3]s<rect class="paper" width="%[1]d" height="%[2]d" rx="6"/>
%[4]s</svg>
`, chartWidth, y+margin, chartStyle, body.String())
}

func (r *Results) drawBar(body *strings.Builder, s summary, y int, pixelsPerJob float64) {
	bar, text := "peer", ""
	if s.System == Laneway {
		bar, text = "own", ` class="strong"`
	}
	x := func(rate float64) float64 { return barsLeft + rate*pixelsPerJob }
	fmt.Fprintf(body, `<text%s x="%d" y="%d" text-anchor="end">%s</text>`, text, barsLeft-8, y+14, html.EscapeString(r.title(s.System)))
	fmt.Fprintf(body, `<rect class="%s" x="%d" y="%d" width="%.1f" height="14"/>`, bar, barsLeft, y+3, max(s.Median*pixelsPerJob, 1))
	fmt.Fprintf(body, `<line x1="%.1f" x2="%.1f" y1="%[3]d" y2="%[3]d"/>`, x(s.Min), x(s.Max), y+10)
	fmt.Fprintf(body, `<text%s x="%.1f" y="%d">%s</text>`+"\n", text, x(s.Max)+6, y+14, Rate.format(s.Median))
}
