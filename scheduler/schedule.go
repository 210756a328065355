package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // zones must resolve on machines and in images that have no zone files
	"unicode"

	gocron "github.com/netresearch/go-cron"
)

const (
	maxScheduleLength = gocron.MaxSpecLength
	// searchYears covers the rarest schedule, a fifth weekday in February, which can be 40 years apart.
	searchYears = 41
	allHours    = 1<<24 - 1
)

// errZone marks a fault in a schedule's time zone, as opposed to its expression.
var errZone = errors.New("time zone")

// schedule says when a cron entry ticks.
type schedule struct {
	interval time.Duration // for @every, which needs nothing else

	// calendar matches readings of the zone's wall clock, written as UTC times,
	// because go-cron's own handling of zones repeats ticks when the clocks go back.
	calendar *gocron.SpecSchedule
	zone     *time.Location
}

// parseSchedule reads five cron fields, a word such as @daily, or @every and a duration.
// The zone is the given one, or one that follows the expression, or else UTC.
func parseSchedule(expr, zone string) (schedule, error) {
	if len(expr) > maxScheduleLength {
		return schedule{}, fmt.Errorf("schedule is %d bytes long, over the limit of %d", len(expr), maxScheduleLength)
	}
	fields, inlineZone := cutZone(strings.Fields(expr))
	s, err := parseExpression(fields)
	if err != nil {
		return schedule{}, fmt.Errorf("schedule %q: %w", expr, err)
	}
	if s.zone, err = loadZone(strings.TrimSpace(zone), inlineZone); err != nil {
		return schedule{}, err
	}
	return s, nil
}

// cutZone takes off a zone that follows the expression, or precedes it as in a crontab's CRON_TZ=.
func cutZone(fields []string) (rest []string, zone string) {
	if len(fields) < 2 {
		return fields, ""
	}
	if key, name, _ := strings.Cut(fields[0], "="); key == "CRON_TZ" || key == "TZ" {
		return fields[1:], name
	}
	length := 5
	if strings.EqualFold(fields[0], "@every") {
		length = 2
	} else if fields[0][0] == '@' {
		length = 1
	}
	if len(fields) != length+1 {
		return fields, ""
	}
	// A weekday in sixth place belongs to an expression that starts with seconds.
	last := fields[length]
	if _, err := parseCalendar("* * * * " + last); err == nil || !unicode.IsLetter(rune(last[0])) {
		return fields, ""
	}
	return fields[:length], last
}

func loadZone(given, inline string) (*time.Location, error) {
	if given != "" && inline != "" && given != inline {
		return nil, fmt.Errorf("%w %.80q differs from %.80q in the schedule; give only one", errZone, given, inline)
	}
	name := cmp.Or(given, inline, "UTC")
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("%w %.80q is unknown; use an IANA name with its capitals, such as Europe/Berlin or UTC", errZone, name)
	}
	return zone, nil
}

func parseExpression(fields []string) (schedule, error) {
	text := strings.Join(fields, " ")
	switch {
	case len(fields) > 0 && strings.EqualFold(fields[0], "@every"):
		interval, err := time.ParseDuration(strings.Join(fields[1:], ""))
		if err != nil || interval < time.Second {
			return schedule{}, errors.New("@every needs a duration of a second or more, in s, m or h, such as 10s or 1h30m")
		}
		return schedule{interval: interval}, nil
	case strings.HasPrefix(text, "@"):
		calendar, err := parseCalendar(strings.ToLower(text))
		if err != nil {
			return schedule{}, errors.New("use @hourly, @daily, @midnight, @weekly, @monthly, @yearly, @annually, or @every and a duration")
		}
		return schedule{calendar: calendar}, nil
	default:
		calendar, err := parseFields(fields)
		return schedule{calendar: calendar}, err
	}
}

func parseFields(fields []string) (*gocron.SpecSchedule, error) {
	// go-cron refuses a step as long as the whole field, which other crons read as its first value.
	kinds := []struct{ name, values, wholeStep, first string }{
		{"minute", "0-59", "*/60", "0"},
		{"hour", "0-23", "*/24", "0"},
		{"day of month", "1-31 or L", "*/31", "1"},
		{"month", "1-12 or jan-dec", "*/12", "1"},
		{"day of week", "0-7 or sun-sat", "*/7", "0"},
	}
	if len(fields) != len(kinds) {
		return nil, fmt.Errorf("needs 5 fields (minute, hour, day of month, month, day of week), not %d; for seconds, use @every 10s", len(fields))
	}
	// go-cron passes over some slips, reading "*-5" as "*" and "1,,2" as "1,2".
	const item = `([*?]|\w+([-#]\w+)?)(/\d+)?`
	wellFormed := regexp.MustCompile(`^` + item + `(,` + item + `)*$`)

	fields = slices.Clone(fields)
	for i, kind := range kinds {
		if fields[i] == kind.wholeStep {
			fields[i] = kind.first
		}
		alone := []string{"*", "*", "*", "*", "*"}
		alone[i] = fields[i]
		if _, err := parseCalendar(strings.Join(alone, " ")); err != nil || !wellFormed.MatchString(fields[i]) {
			return nil, fmt.Errorf("the %s cannot be %q; use * or %s, in lists (a,b), ranges (a-b) and steps shorter than their range (*/n)",
				kind.name, fields[i], kind.values)
		}
	}
	calendar, err := parseCalendar(strings.Join(fields, " "))
	if err == nil && calendar.Next(time.Unix(0, 0)).IsZero() {
		return nil, errors.New("never fires, because none of its months has such a day")
	}
	return calendar, err
}

func parseCalendar(text string) (*gocron.SpecSchedule, error) {
	const syntax = gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month | gocron.Dow |
		gocron.Descriptor | gocron.Extended | gocron.DowOrDom
	parsed, err := gocron.MustNewParser(syntax).WithMaxSearchYears(searchYears).Parse(text)
	if err != nil {
		return nil, err
	}
	calendar, ok := parsed.(*gocron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf("%q names no times", text)
	}
	calendar.Location = time.UTC
	return calendar, nil
}

// every returns the interval of an @every schedule, and 0 for any other.
func (s schedule) every() time.Duration { return s.interval }

// next returns the first tick strictly after a time, in that time's location.
//
// When the clocks change, a schedule for every hour keeps to real time. Any other ticks once
// for each of its times: at the first of two that read the same, or at the jump that skips it.
func (s schedule) next(after time.Time) time.Time {
	switch {
	case s.interval > 0:
		return after.Add(s.interval)
	case s.calendar.Hour&allHours == allHours:
		return s.nextMatch(after.In(s.zone)).In(after.Location())
	default:
		return s.nextUnseen(after.In(s.zone)).In(after.Location())
	}
}

// nextMatch finds the next moment at which the wall clock matches, whether or not it has read so before.
func (s schedule) nextMatch(after time.Time) time.Time {
	for span := spanFrom(after); ; span = spanFrom(span.end) {
		if tick := span.moment(s.calendar.Next(span.reading(after))); tick.Before(span.end) {
			return tick
		}
		after = span.end.Add(-time.Nanosecond)
	}
}

// nextUnseen finds the next matching reading that the wall clock has not yet shown, and the moment it gets there.
func (s schedule) nextUnseen(after time.Time) time.Time {
	span := spanFrom(after)
	seen := span.reading(after)
	if changed, _ := after.ZoneBounds(); !changed.IsZero() {
		before := changed.Add(-time.Nanosecond)
		if reading := spanFrom(before).reading(before); reading.After(seen) {
			seen = reading
		}
	}
	wanted := s.calendar.Next(seen)
	for !span.moment(wanted).Before(span.end) {
		span = spanFrom(span.end)
	}
	if tick := span.moment(wanted); tick.After(span.start) {
		return tick
	}
	return span.start
}

// zoneSpan is a stretch of time in which a zone's clocks do not change.
type zoneSpan struct {
	start, end time.Time
	offset     time.Duration
}

func spanFrom(start time.Time) zoneSpan {
	_, offset := start.Zone()
	_, end := start.ZoneBounds()
	switch {
	case end.IsZero():
		end = start.AddDate(2*searchYears, 0, 0)
	case !end.After(start):
		// Where a zone goes by a yearly rule, ZoneBounds ends a leap year one day early.
		end = end.Add(24 * time.Hour)
	}
	return zoneSpan{start: start, end: end, offset: time.Duration(offset) * time.Second}
}

func (z zoneSpan) reading(moment time.Time) time.Time { return moment.UTC().Add(z.offset) }

func (z zoneSpan) moment(reading time.Time) time.Time { return reading.Add(-z.offset) }
