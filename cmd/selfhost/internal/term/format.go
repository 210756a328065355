package term

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Count returns a number with its noun: "1 job", "1,200 jobs", "2 cron entries".
func Count[N int | int64](n N, noun string) string {
	return Number(n) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

// Number returns n with its thousands apart.
func Number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// Span returns a duration in at most two units: "40ms", "1.5s", "3m20s", "2d4h".
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	pair := func(large, small time.Duration, largeName, smallName string) string {
		d = d.Round(small)
		if d%large == 0 {
			return fmt.Sprint(int64(d/large), largeName)
		}
		return fmt.Sprint(int64(d/large), largeName, int64(d%large/small), smallName)
	}
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond).String()
	case d < time.Minute-time.Second/2:
		return d.Round(time.Second).String()
	case d < time.Hour:
		return pair(time.Minute, time.Second, "m", "s")
	case d < day:
		return pair(time.Hour, time.Minute, "h", "m")
	}
	return pair(day, time.Hour, "d", "h")
}

// Relative returns "3m ago" or "in 2h", or "" for the zero time.
func Relative(t, now time.Time) string {
	switch gap := t.Sub(now); {
	case t.IsZero():
		return ""
	case gap.Abs() < time.Second:
		return "just now"
	case gap < 0:
		return Span(gap.Abs().Round(time.Second)) + " ago"
	default:
		return "in " + Span(gap.Round(time.Second))
	}
}

// Moment returns a time in the local zone and how far off it is, or "" for the zero time.
func Moment(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02 15:04:05 MST") + " (" + Relative(t, now) + ")"
}
