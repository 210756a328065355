//go:build unix

package command

import (
	"strings"
	"unicode/utf8"
)

const maxOutput = 64 << 10

// tail keeps the end of what is written to it.
type tail struct {
	kept []byte
}

// Write drops old bytes only once there are twice too many, so that each byte is moved at most once.
func (t *tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, p...)
	if len(t.kept) > 2*maxOutput {
		t.kept = append(t.kept[:0], t.kept[len(t.kept)-maxOutput:]...)
	}
	return len(p), nil
}

// String returns valid UTF-8 of at most maxOutput bytes.
func (t *tail) String() string {
	text := strings.ToValidUTF8(string(t.kept), string(utf8.RuneError))
	// The cut can fall inside a character.
	return strings.ToValidUTF8(text[max(0, len(text)-maxOutput):], "")
}
