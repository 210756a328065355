// Package term prints for people and for programs. Whatever text it is given, no character
// that could steer a terminal comes out.
package term

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// steers reports whether a character is a command to the terminal, or reorders or breaks the line.
func steers(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Line returns text for one line, with control characters and bytes that are not UTF-8 written as escapes.
func Line(text string) string { return escape(text, "") }

// Block is like [Line], but keeps line ends and tabs.
func Block(text string) string { return escape(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

func escape(text, kept string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || steers(r) && !strings.ContainsRune(kept, r) {
			quoted := strconv.QuoteToASCII(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// escapeJSON escapes the control characters that JSON lets stand in a string. The meaning stays the same.
func escapeJSON(line []byte) []byte {
	left := func(r rune) bool { return r >= ' ' && steers(r) }
	if !bytes.ContainsFunc(line, left) {
		return line
	}
	var out []byte
	for _, r := range string(line) {
		if left(r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}

// Clip is [Line], cut to so many columns.
func Clip(text string, columns int) string {
	text = Line(text[:min(len(text), (columns+1)*utf8.UTFMax)])
	if widthOf(text) <= columns {
		return text
	}
	used := 0
	for i, r := range text {
		if used += runeWidth(r); used >= columns {
			return text[:i] + "…"
		}
	}
	return text
}

func widthOf(text string) (columns int) {
	for _, r := range text {
		columns += runeWidth(r)
	}
	return columns
}

func runeWidth(r rune) int {
	if r < utf8.RuneSelf {
		return 1
	}
	if unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}
