package term

import (
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// captured returns what write puts in a file.
func captured(t *testing.T, write func(*os.File)) string {
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	require.NoError(t, err)
	write(file)
	require.NoError(t, file.Close())
	text, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	return string(text)
}

func printed(t *testing.T, write func(*Output)) string {
	return captured(t, func(file *os.File) {
		out := NewOutput(file)
		write(out)
		require.NoError(t, out.Flush())
	})
}

func TestNoWayOfPrintingLetsAControlCharacterThrough(t *testing.T) {
	hostile := "\u202e\u2066\u2028 é 日本"
	for r := range rune(0xa0) {
		hostile += string(r)
	}
	outputs := map[string]string{
		"results": printed(t, func(out *Output) {
			out.Printf("%s", hostile)
			out.Block("", hostile)
			out.Paragraph("", "", hostile)
			table := out.Table("A")
			table.Row(hostile)
			table.End()
		}),
		"JSON": printed(t, func(out *Output) { out.JSON(hostile) }),
		"messages": captured(t, func(file *os.File) {
			m := NewMessages(file)
			m.Printf("%s", hostile)
			m.Logger(false, slog.LevelInfo).Info(hostile, "alone", "\x7f")
			m.Logger(true, slog.LevelInfo).Info(hostile, "key", hostile)
		}),
	}
	for name, text := range outputs {
		assert.Contains(t, text, "é 日本", name)
		for _, r := range text {
			assert.True(t, r == '\n' || r == '\t' || unicode.IsPrint(r), "%s has %U", name, r)
		}
	}
	var back string
	require.NoError(t, json.Unmarshal([]byte(outputs["JSON"]), &back))
	assert.Equal(t, hostile, back)
	assert.Equal(t, `a\nb\x9b`, Line("a\nb\x9b"))
	assert.Equal(t, "a\n\tb\\r", Block("a\r\n\tb\r"))
}

func TestTableAlignsWideCharacters(t *testing.T) {
	assert.Equal(t, " N  NAME  END\n 1  日本  x\n22  e\u0301     y\n", printed(t, func(out *Output) {
		table := out.Table(">N", "NAME", "END")
		table.Row("1", "日本", "x")
		table.Row("22", "e\u0301", "y")
		table.End()
	}))
}

func TestLongTableLosesNoRow(t *testing.T) {
	text := printed(t, func(out *Output) {
		table := out.Table("A")
		for range 2 * pageRows {
			table.Row("x")
		}
		table.End()
	})
	assert.Equal(t, "A\n"+strings.Repeat("x\n", 2*pageRows), text)
}

func TestParagraphBreaksAtTheTerminalsWidth(t *testing.T) {
	assert.Equal(t, "* one two\n  three\n", printed(t, func(out *Output) {
		out.columns = 12
		out.Paragraph("* ", "  ", "one two three")
	}))
}

func TestClip(t *testing.T) {
	assert.Equal(t, "abcd", Clip("abcd", 4))
	assert.Equal(t, "abc…", Clip("abcde", 4))
	assert.Equal(t, "日…", Clip(strings.Repeat("日", 100), 4))
}

func TestSpan(t *testing.T) {
	for want, d := range map[string]time.Duration{
		"0s": 0, "40ms": 40 * time.Millisecond, "1.5s": 1520 * time.Millisecond, "59s": 59 * time.Second, "1m": 59700 * time.Millisecond,
		"3m20s": 200 * time.Second, "2h5m": 125 * time.Minute, "3d": 72*time.Hour - time.Second, "2d4h": 52 * time.Hour,
	} {
		assert.Equal(t, want, Span(d))
	}
}
