package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFile = 1 << 20
	// maxExpanded bounds the document with its aliases written out, at nodeWeight bytes and its text for each node.
	maxExpanded = 16 << 20
	nodeWeight  = 16
	maxDepth    = 100
)

// readDocument returns the file's YAML with each alias replaced by what it stands for.
func readDocument(path string, source io.Reader) (*yaml.Node, error) {
	fault := func(line int, text string) error { return Faults{{path, line, text}} }
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), maxFile+1))
	if err != nil {
		return nil, unreadable(path, err)
	}
	if len(text) > maxFile {
		return nil, fault(0, "the file is over 1 MiB, the limit for a config; check that it is the right one")
	}
	documents, err := decode(text)
	if err != nil {
		return nil, fault(explainSyntax(text, err))
	}
	switch len(documents) {
	case 0:
		return &yaml.Node{Kind: yaml.MappingNode}, nil
	case 1:
		e := expansion{room: maxExpanded}
		if at, reason := e.expand(documents[0], 0); at != nil {
			return nil, fault(at.Line, reason)
		}
		return documents[0], nil
	}
	return nil, fault(documents[1].Line, "a second YAML document begins here; remove the --- line before it")
}

// decode returns the documents that are not empty.
func decode(text []byte) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, slices.DeleteFunc(document.Content, isNull)...)
	}
}

// explainSyntax finds the line at fault. The parser names the start of the enclosing block, or no
// line at all, so this looks for the shortest beginning of the text that fails in the same way.
func explainSyntax(text []byte, failure error) (line int, message string) {
	lines := slices.Collect(bytes.Lines(text))
	if i := slices.IndexFunc(lines, func(line []byte) bool { return !utf8.Valid(line) }); i >= 0 {
		return i + 1, "the text is not UTF-8; save the file as UTF-8"
	}
	i := sort.Search(len(lines)-1, func(i int) bool {
		_, err := decode(bytes.Join(lines[:i+1], nil))
		return err != nil && err.Error() == failure.Error()
	})
	problem := regexp.MustCompile(`^yaml: (line \d+: )?`).ReplaceAllString(failure.Error(), "")
	return i + 1, fmt.Sprintf("this is not valid YAML (%.200s); %s", problem, syntaxAdvice(string(lines[max(0, i-1)]), string(lines[i]), problem))
}

func syntaxAdvice(above, line, problem string) string {
	has := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(line) }
	switch {
	case strings.Contains(problem, "control characters"):
		return "save the file as plain text in UTF-8"
	case has(`^ *\t`):
		return "indent with spaces, not tabs"
	case strings.Contains(line, "\u00a0"), strings.Contains(above, "\u00a0"):
		return "this line or the one above has a no-break space; use plain ones"
	case strings.HasPrefix(line, "```"):
		return "remove the Markdown fences around the text"
	case has("(: +|- +|[\\[,] *)(\\*[^\\w]|\\*$|[@%`])"):
		return `put a value that begins with *, @, % or a backtick in quotes, as in "@daily"`
	case strings.Contains(problem, "escape"), strings.Contains(problem, "hexdecimal"):
		return "put text that has backslashes in 'single quotes'"
	case strings.Contains(problem, "anchor"):
		return "define the anchor above, or put the value in quotes"
	case has(`: .*: `), has(`: +("[^"]*"|'[^']*') *[^\s#]`):
		return `put the whole value in quotes, or write it on the lines below a "|"`
	}
	return "check the indentation, colons, quotes and brackets on this line and the one above"
}

type expansion struct {
	room int
	via  *yaml.Node // the last alias
}

// expand replaces the aliases under n. If that fails, it returns where and why.
func (e *expansion) expand(n *yaml.Node, depth int) (at *yaml.Node, reason string) {
	e.room -= nodeWeight + len(n.Value)
	switch {
	case depth > maxDepth:
		return n, fmt.Sprintf("values are nested over %d deep, or an alias refers to itself", maxDepth)
	case e.room < 0 && e.via != nil:
		return e.via, "the file's aliases expand to over 16 MiB; share a worker's settings with extends instead"
	case n.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq"}, n.Tag):
		return n, fmt.Sprintf("the YAML tag %.50s has no meaning here; put a value that begins with ! in quotes", n.Tag)
	}
	for i, child := range n.Content {
		if child.Kind == yaml.AliasNode {
			e.via, n.Content[i] = child, child.Alias
		}
		if at, reason := e.expand(n.Content[i], depth+1); at != nil {
			return at, reason
		}
	}
	return nil, ""
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
