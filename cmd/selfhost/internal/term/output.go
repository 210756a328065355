package term

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// Output carries a command's results. After a failed write it drops the rest, and [Output.Flush] tells.
type Output struct {
	buffer *bufio.Writer
	json   *json.Encoder
	err    error
}

// NewOutput returns an Output that writes to w.
func NewOutput(w io.Writer) *Output {
	o := &Output{buffer: bufio.NewWriter(w)}
	o.json = json.NewEncoder(jsonWriter{o.buffer})
	o.json.SetEscapeHTML(false)
	return o
}

// Printf prints one line.
func (o *Output) Printf(format string, args ...any) { o.line(Line(fmt.Sprintf(format, args...))) }

// Block prints text of any number of lines, each after indent.
func (o *Output) Block(indent, text string) {
	for line := range strings.Lines(Block(text)) {
		o.line(indent + strings.TrimSuffix(line, "\n"))
	}
}

func (o *Output) line(text string) {
	_, err := o.buffer.WriteString(text + "\n")
	o.note(err)
}

// JSON prints a value on one line.
func (o *Output) JSON(value any) { o.note(o.json.Encode(value)) }

func (o *Output) note(err error) {
	if o.err == nil {
		o.err = err
	}
}

// Failed reports whether printing more is of no use.
func (o *Output) Failed() bool { return o.err != nil }

// Flush writes what is buffered, and returns the first error of any write.
func (o *Output) Flush() error {
	o.note(o.buffer.Flush())
	return o.err
}

// jsonWriter must be given whole lines.
type jsonWriter struct{ io.Writer }

func (w jsonWriter) Write(line []byte) (int, error) {
	if _, err := w.Writer.Write(escapeJSON(line)); err != nil {
		return 0, err
	}
	return len(line), nil
}
