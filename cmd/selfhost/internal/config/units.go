package config

import (
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/laneway/laneway/scheduler"
)

// These forms are the same in the file and on the command line.

const durationForm = "a duration with its unit, such as 30s, 5m, 2h or 3d"

// ParseDuration reads a duration such as 90s, 1h30m, 3d or "2 weeks". It is never negative.
func ParseDuration(text string) (time.Duration, error) {
	bad := fmt.Errorf("%.60q is not %s", text, durationForm)
	rest := strings.TrimSpace(text)
	if rest == "0" {
		return 0, nil
	}
	if strings.HasPrefix(rest, "-") {
		return 0, fmt.Errorf("%.60q is below 0", rest)
	}
	var total time.Duration
	for first := true; first || rest != ""; first = false {
		var number, name string
		number, rest = cutWhile(rest, func(r rune) bool { return r == '.' || r >= '0' && r <= '9' })
		name, rest = cutWhile(rest, unicode.IsLetter)
		count, err := strconv.ParseFloat(number, 64)
		part := math.Round(count * float64(unit(name)))
		if err != nil || unit(name) == 0 {
			return 0, bad
		}
		if part+float64(total) >= math.MaxInt64 {
			return 0, fmt.Errorf("%.60q is over 290 years", text)
		}
		total += time.Duration(part)
	}
	return total, nil
}

// goDuration rewrites a duration such as 3d for [time.ParseDuration], and leaves any other text as it is.
func goDuration(text string) string {
	_, goErr := time.ParseDuration(text)
	if length, err := ParseDuration(text); goErr != nil && err == nil {
		return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(length.String())
	}
	return text
}

func cutWhile(text string, holds func(rune) bool) (head, rest string) {
	rest = strings.TrimLeftFunc(text, holds)
	return text[:len(text)-len(rest)], strings.TrimSpace(rest)
}

// unit returns 0 for a name that it does not know. That includes M, which may mean months.
func unit(name string) time.Duration {
	if name == "M" {
		return 0
	}
	switch strings.ToLower(name) {
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	case "w", "week", "weeks":
		return 7 * 24 * time.Hour
	}
	return 0
}

func parseSwitch(text string) (on, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

// ParsePercent reads a flag's value: on, off, or a percentage with its sign.
func ParsePercent(text string) (scheduler.Percent, error) {
	if on, ok := parseSwitch(text); on {
		return scheduler.On, nil
	} else if ok {
		return scheduler.Off, nil
	}
	number, signed := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !signed || !(percent >= 0 && percent <= 100) {
		return 0, fmt.Errorf("%.60q is not on, off or a percentage from 0%% to 100%%, with its sign", text)
	}
	return scheduler.Percent(percent), nil
}

// ListenOff is the address of a server that has no HTTP side.
const ListenOff = "off"

// ParseListen reads a host and port, a port alone, which is on loopback, or "off".
func ParseListen(text string) (string, error) {
	if on, ok := parseSwitch(text); ok && !on {
		return ListenOff, nil
	}
	address := text
	if !strings.Contains(text, ":") {
		address = "127.0.0.1:" + text
	}
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", fmt.Errorf("%.100q is not an address such as 127.0.0.1:7480, a port, or off", text)
	}
	return address, nil
}
