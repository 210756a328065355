package schedulertest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// A snapshot is a value and how it printed when it was taken. The text shows a change
// in a map, a slice or a pointer that two snapshots share.
type snapshot[E any] struct {
	value E
	text  string
}

func snap[E any](effect func() E) snapshot[E] {
	value := effect()
	return snapshot[E]{value, spell(reflect.ValueOf(value), nil)}
}

func (s snapshot[E]) equals(later snapshot[E]) bool {
	return reflect.DeepEqual(s.value, later.value) && s.text == spell(reflect.ValueOf(s.value), nil)
}

// spell prints a value as %+v does, but with what its pointers lead to. It leaves a pointer in an
// unexported field as an address, since that is where a fake keeps its test or its database.
// within has the pointers that led here.
func spell(v reflect.Value, within []uintptr) string {
	if !v.IsValid() {
		return "<nil>"
	}
	if v.CanInterface() && v.Kind() != reflect.Interface {
		switch v.Interface().(type) {
		case fmt.Stringer, error:
			return fmt.Sprintf("%+v", v)
		}
	}
	var parts []string
	switch v.Kind() {
	case reflect.Interface:
		return spell(v.Elem(), within)
	case reflect.Pointer:
		if slices.Contains(within, v.Pointer()) {
			return "<cycle>"
		}
		return spell(v.Elem(), append(within, v.Pointer()))
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			parts = append(parts, spell(v.Index(i), within))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case reflect.Map:
		for key, value := range v.Seq2() {
			parts = append(parts, spell(key, within)+":"+spell(value, within))
		}
		slices.Sort(parts)
		return "map[" + strings.Join(parts, " ") + "]"
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !field.IsExported() && value.Kind() == reflect.Interface {
				value = value.Elem()
			}
			if !field.IsExported() && value.Kind() == reflect.Pointer {
				parts = append(parts, fmt.Sprintf("%s:%#x", field.Name, value.Pointer()))
			} else {
				parts = append(parts, field.Name+":"+spell(value, within))
			}
		}
		return "{" + strings.Join(parts, " ") + "}"
	default:
		return fmt.Sprintf("%+v", v)
	}
}
