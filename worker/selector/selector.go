// Package selector chooses workers by their attributes.
//
// In a=x,y&b!=z|c=w the comma binds tightest, then = and !=, then &, then |.
// Every attribute is a set: = holds when it shares a member with the list, and
// != when it shares none. A lone * matches every worker, and a bare list of
// names stands for worker_name= and that list.
//
// The attributes are worker_name (or name), feature_category, urgency,
// resource_boundary, has_external_dependencies and tags.
package selector

import (
	"slices"
	"strconv"
	"strings"
)

// Subject is what a selector sees of a worker, with defaults already filled in.
type Subject struct {
	Name, Category, Urgency, Boundary string
	External                          bool
	Tags                              []string
}

// Selector is a parsed selector. The zero value matches nothing.
type Selector struct {
	// A worker matches when all the terms of one alternative hold, so * is one empty alternative.
	alternatives [][]term
	warnings     []string
}

// Matches reports whether the selector chooses w.
func (s Selector) Matches(w Subject) bool {
	return slices.ContainsFunc(s.alternatives, func(terms []term) bool {
		return !slices.ContainsFunc(terms, func(t term) bool { return !t.holds(w) })
	})
}

// String returns the selector without spaces and with attributes under their full names.
// [Parse] reads it back as the same selector. The zero value gives "".
func (s Selector) String() string {
	alternatives := make([]string, len(s.alternatives))
	for i, terms := range s.alternatives {
		if len(terms) == 0 {
			return "*"
		}
		texts := make([]string, len(terms))
		for j, t := range terms {
			texts[j] = t.String()
		}
		alternatives[i] = strings.Join(texts, "&")
	}
	return strings.Join(alternatives, "|")
}

// Warnings describes each value that its attribute cannot have, but that stood beside a valid one.
func (s Selector) Warnings() []string { return slices.Clone(s.warnings) }

// Names returns the worker names that the selector mentions, with = or !=, sorted and without repeats.
func (s Selector) Names() []string {
	var names []string
	for _, t := range slices.Concat(s.alternatives...) {
		if t.attribute == workerName {
			names = append(names, t.values...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

type attribute string

const (
	workerName attribute = "worker_name"
	category   attribute = "feature_category"
	urgency    attribute = "urgency"
	boundary   attribute = "resource_boundary"
	external   attribute = "has_external_dependencies"
	tags       attribute = "tags"
)

func attributeNames() []string {
	return []string{string(workerName), string(category), string(urgency), string(boundary), string(external), string(tags)}
}

// possibleValues is nil for an attribute whose values users make up.
func (a attribute) possibleValues() []string {
	switch a {
	case urgency:
		return []string{"high", "low", "throttled"}
	case boundary:
		return []string{"cpu", "memory", "unknown"}
	case external:
		return []string{"true", "false"}
	default:
		return nil
	}
}

func (a attribute) has(w Subject, value string) bool {
	switch a {
	case workerName:
		return value == w.Name
	case category:
		return value == w.Category
	case urgency:
		return value == w.Urgency
	case boundary:
		return value == w.Boundary
	case external:
		return value == strconv.FormatBool(w.External)
	default:
		return slices.Contains(w.Tags, value)
	}
}

// term is one comparison, such as urgency!=high,low.
type term struct {
	attribute attribute
	negated   bool
	values    []string
}

func (t term) holds(w Subject) bool {
	shared := slices.ContainsFunc(t.values, func(value string) bool { return t.attribute.has(w, value) })
	return shared != t.negated
}

func (t term) String() string {
	operator := "="
	if t.negated {
		operator = "!="
	}
	return string(t.attribute) + operator + strings.Join(t.values, ",")
}
